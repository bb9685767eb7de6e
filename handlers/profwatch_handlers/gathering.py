"""Chooses a profile's sources and reads those that have changed."""

from __future__ import annotations

import hashlib
import pkgutil
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import duckdb

from .engine import Database
from .files import FileInfo, Inventory
from .formats import FORMATS
from .manifest import InputFile, Part
from .options import MB, Options
from .problems import DAMAGED, BadInput, Code, Problem
from .reading import Reading
from .sources import Aspect, Format, Source, Tier
from .store import Stored
from .writer import TableWriter, link_or_copy

SOURCE_REMOVED = Code(
    "source_removed", "info", "The vendor's clean-up deleted a source; what was read from it stays."
)

#: The folders and files that `data_simplification` deletes once the analysis has ended.
_CLEANED_UP = ("FRAMEWORK", "mindstudio_profiler_output", "summary", "timeline")
#: Up to this size a file is known by its content, so that `touch` or `chmod` costs no parse.
_HASHED = 4 * MB
_EXPORTS = (
    Tier.FRAMEWORK_EXPORT,
    Tier.FRAMEWORK_DATABASE,
    Tier.MSPROF_EXPORT,
    Tier.MSPROF_DATABASE,
)


class Gathering:
    """One round over the formats, best first. Each source gives a part in `folder/parts`."""

    def __init__(
        self,
        db: Database,
        inventory: Inventory,
        folder: Path,
        *,
        previous: Stored | None,
        cache: Path,
        scratch: Path,
        options: Options,
        advance: Callable[[int], None],
    ) -> None:
        self._db = db
        self._inventory = inventory
        self._folder = folder
        self._previous = previous
        self._cache = cache
        self._scratch = scratch
        self._options = options
        self._advance = advance
        self._old_parts = {part.key: part for part in previous.manifest.parts} if previous else {}
        self._old_files = {file.path: file for file in previous.manifest.files} if previous else {}
        self.files = {file.path: self._record(file) for file in inventory.files}
        self.parts: list[Part] = []
        self.problems: list[Problem] = []
        #: For each aspect, the scopes for which it has been given.
        self._given: dict[Aspect, set[str]] = {}

    def read_all(self) -> None:
        for format in FORMATS:
            # One format's sources complement each other, so none of them counts against another.
            given = {aspect: set(scopes) for aspect, scopes in self._given.items()}
            for source in self._sources(format):
                covered = _covered(given, source.scope)
                if not source.needed_for or source.needed_for - covered:
                    self._take(self._part(format, source, covered))
            self._keep_cleaned_up(format)

    def read_early(self) -> None:
        """Fill the cache from a capture that is still running."""
        for format in FORMATS:
            for source in self._sources(format) if format.early_reader else ():
                assert format.early_reader
                self._run(format.early_reader, format, source, frozenset(), self._scratch)

    def _sources(self, format: Format) -> list[Source]:
        forced = self._options.source
        if forced == "export" and format.tier == Tier.RAW:
            return []
        if forced == "raw" and format.tier == Tier.VENDOR_EXPORTER:
            return []
        sources = self._select(format)
        if forced == "raw" and format.tier in _EXPORTS and self._has_raw_data():
            return [source for source in sources if not source.needed_for]
        return sources

    def _select(self, format: Format) -> list[Source]:
        try:
            return list(format.select(self._inventory))
        except BadInput as bad:
            self.problems.append(bad.problem)
            return []

    def _has_raw_data(self) -> bool:
        return any(self._select(format) for format in FORMATS if format.tier == Tier.RAW)

    def _part(self, format: Format, source: Source, covered: frozenset[Aspect]) -> Part:
        settings = [getattr(self._options, name) for name in ("limits", *format.options)]
        if format.surroundings:
            settings.append(format.surroundings(self._options))
        inputs = [(file.path, self._token(file)) for file in (*source.files, *source.context)]
        left_out = sorted(covered & source.needed_for)
        state = ascii([format.name, format.version, settings, inputs, left_out])
        key = hashlib.blake2b(state.encode(), digest_size=10).hexdigest()
        for file in source.files:
            self.files[file.path].reader = format.name
        if self._carry(key):
            self._advance(sum(file.size for file in source.files))
            return self._old_parts[key]

        folder = self._folder / "parts" / key
        folder.mkdir(parents=True)
        reading = self._run(format.reader, format, source, covered & source.needed_for, folder)
        for file in source.files:
            old, new = self._old_files.get(file.path), self.files[file.path]
            counted = old and old.reads and old.token == new.token and file.path in reading.spared
            new.reads += 0 if counted else 1
        return Part(
            key=key,
            reader=format.name,
            version=format.version,
            scope=source.scope,
            inputs=[file.path for file in source.files],
            delivered=sorted(reading.delivered),
            files=reading.out.files,
            counts=reading.out.counts,
            problems=reading.out.problems,
            metadata=reading.metadata,
        )

    def _run(
        self, reader: str, format: Format, source: Source, covered: frozenset[Aspect], folder: Path
    ) -> Reading:
        out = TableWriter(self._db, folder, self._scratch, self._inventory.size)
        reading = Reading(
            format, source, self._inventory, self._options, out, covered, self._cache, self._advance
        )
        try:
            pkgutil.resolve_name(reader)(reading)
        except BadInput as bad:
            out.report(bad.problem)
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            cause = str(error).partition("\n")[0][:300]
            message = f"It holds a value that its reader cannot take ({cause}). Copy it in again."
            out.report(DAMAGED(message, source.files[0].path))
        return reading

    def _take(self, part: Part) -> None:
        self.parts.append(part)
        for aspect in part.delivered:
            self._given.setdefault(Aspect(aspect), set()).add(part.scope)

    def _keep_cleaned_up(self, format: Format) -> None:
        given = {aspect: set(scopes) for aspect, scopes in self._given.items()}
        for part in self._old_parts.values():
            if part.reader != format.name or not self._was_cleaned_up(part.inputs):
                continue
            covered = _covered(given, part.scope)
            if part.delivered and covered.isdisjoint(part.delivered) and self._carry(part.key):
                self._take(part)
                self.files.update(
                    {p: self._old_files[p] for p in part.inputs if p not in self.files}
                )
                message = "It was deleted after it had been read. Its data is kept; do nothing."
                self.problems.append(SOURCE_REMOVED(message, part.inputs[0]))

    def _was_cleaned_up(self, inputs: Iterable[str]) -> bool:
        folders = {path.rpartition("/")[0] for path in inputs}
        return all(
            folder.rpartition("/")[2] in _CLEANED_UP
            and not any(file.folder == folder for file in self._inventory.files)
            for folder in folders
        )

    def _carry(self, key: str) -> bool:
        """Link the previous revision's part into this one, unless it has been pruned."""
        if self._previous is None or key not in self._old_parts:
            return False
        source, target = self._previous.folder / "parts" / key, self._folder / "parts" / key
        target.mkdir(parents=True)
        try:
            for names in self._old_parts[key].files.values():
                for name in names:
                    link_or_copy(source / name, target / name)
        except FileNotFoundError:
            shutil.rmtree(target)
            return False
        return True

    def _record(self, file: FileInfo) -> InputFile:
        new = InputFile(file.path, file.size, file.mtime_ns, file.ctime_ns)
        old = self._old_files.get(file.path)
        if old is None:
            return new
        untouched = (old.size, old.mtime_ns, old.ctime_ns) == (new.size, new.mtime_ns, new.ctime_ns)
        return replace(new, reads=old.reads, token=old.token if untouched else None)

    def _token(self, file: FileInfo) -> str:
        record = self.files[file.path]
        if record.token is None:
            record.token = f"{file.size}-{file.mtime_ns}-{file.ctime_ns}"
            try:
                if file.size <= _HASHED:
                    content = self._inventory.read(file, file.size)
                    record.token = hashlib.sha256(content).hexdigest()[:24]
            except BadInput:  # the reader reports it; the next round must try again
                token, record.token = f"unreadable-{record.reads}", None
                return token
        return record.token


def _covered(given: dict[Aspect, set[str]], scope: str) -> frozenset[Aspect]:
    return frozenset(a for a, scopes in given.items() if not scope or scopes & {"", scope})
