"""SQL that spells events as JSON. Each line starts with the comma that parts it from the last."""

from __future__ import annotations

from .inputs import FLOWS, SLICES
from .lanes import NO_SLICE

_TEXT = r'(?:[^"\\]|\\.)*'
_STACK = rf'"Call stack":\s*"{_TEXT}"'
_NUMBER = r"-?[0-9]{1,20}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
_ALL_NUMBERS = rf'\{{(?:"[^"\\]*": ?{_NUMBER},? ?)+\}}'

WITHOUT_STACK = rf"""CASE WHEN contains(args, '"Call stack"')
    THEN regexp_replace(args, ',\s*{_STACK}|{_STACK},?', '') ELSE args END"""
NAME = """coalesce(to_json(name)::VARCHAR, '""'), ',"cat":' || to_json(cat)"""


def events_query(events: str, *, moved: bool, stacks: bool, args: bool) -> str:
    """Slices and counters. With `moved`, the view `timeline_moved` gives some another thread."""
    place = "place"
    join = ""
    if moved:
        place = """CASE WHEN moved.row IS NULL THEN place
                   ELSE concat(',"pid":', moved.pid, ',"tid":', moved.tid) END"""
        join = "LEFT JOIN timeline_moved moved ON moved.row = e.row"
    common = f"""{NAME}, {place}, ',"ts":', {_microseconds("ts")}"""
    kept = _as_object("args" if stacks else WITHOUT_STACK) if args else "NULL"
    return f"""
        SELECT encode(CASE
            WHEN ph = 'X' THEN concat(
                e',\\n{{"ph":"X","name":', {common}, ',"dur":', {_microseconds("dur")},
                ',"args":' || {kept}, '}}')
            WHEN ph = 'C' AND id IS NULL AND regexp_full_match(args, '{_ALL_NUMBERS}') THEN concat(
                e',\\n{{"ph":"C","name":', {common}, ',"args":', args, '}}')
            ELSE {_rare(f"concat({common})")} END)
        FROM ({events}) e {join} WHERE ph IN {SLICES} OR ph = 'C'
    """


def _rare(common: str) -> str:
    """Instants, and counters with an id or with values that are not plain numbers.

    A counter track takes only numbers, so a sample with anything else is also an instant.
    """
    numbers = """list_filter(
        list_transform(
            list_zip(json_keys(args), json_extract_string(args, '$.*')),
            lambda pair: CASE WHEN isfinite(try_cast(pair[2] AS DOUBLE))
                THEN concat(to_json(pair[1]), ':', try_cast(pair[2] AS DOUBLE)) END),
        lambda pair: pair IS NOT NULL)"""
    return f"""concat(
        CASE WHEN ph = 'C' AND len({numbers}) > 0 THEN concat(
            e',\\n{{"ph":"C","name":', {common}, ',"id":' || to_json(id),
            ',"args":{{', list_aggr({numbers}, 'string_agg', ','), '}}}}') END,
        CASE WHEN ph <> 'C' OR args IS NULL OR len({numbers}) < greatest(len(json_keys(args)), 1)
        THEN concat(
            e',\\n{{"ph":"i","s":"t","name":', {common}, ',"args":' || {_as_object("args")}, '}}')
        END)"""


def arrows_query(events: str) -> str:
    """Both ends of each row of the view `timeline_arrows`."""
    return f"""
        SELECT encode(concat({_end("tail", '"s"')}, {_end("head", '"f","bp":"e"')}))
        FROM ({events}) JOIN timeline_arrows USING (row) WHERE ph IN {FLOWS}
    """


def _end(side: str, phase: str) -> str:
    """Viewers tie an arrow to slices, so an end that lies in none is given an empty one."""
    body = f"""{NAME}, ',"pid":', {side}_pid, ',"tid":', {side}_tid,
               ',"ts":', {_microseconds(f"{side}_ts")}"""
    return f"""
        CASE WHEN {side}_lane = {NO_SLICE} AND {side}_first THEN concat(
            e',\\n{{"ph":"X","name":', {body}, ',"dur":0.000,"args":{{"flow anchor":true}}}}') END,
        e',\\n{{"ph":{phase},"name":', {body}, ',"id":', number, '}}'
    """


def _microseconds(nanoseconds: str) -> str:
    return f"({nanoseconds}::DECIMAL(18, 0) * 0.001)"


def _as_object(args: str) -> str:
    """Trace writers let NaN and Infinity through, which no JSON reader need accept."""
    return f"""(CASE
        WHEN starts_with(args, '{{') AND NOT contains(args, 'NaN') AND NOT contains(args, 'Inf')
            THEN {args}
        WHEN args <> 'null' THEN regexp_replace(
            CASE WHEN starts_with(ltrim(args), '{{') THEN {args}
                 ELSE concat('{{"value":', args, '}}') END,
            '"({_TEXT})"|(-?(?:Inf(?:inity)?|NaN))', '"\\1\\2"', 'g') END)"""
