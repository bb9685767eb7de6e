/* Flawless Chrome trace events to the columns of `events`. */
#include "json.h"

/* In the order of `tables.EVENTS`. */
enum { PH, NAME, CAT, PID, TID, TS, DUR, ID, ARGS, OTHER };

static inline int column_of(const byte *key, size_t size) {
#define IS(text) (!memcmp(key, text, sizeof(text) - 1))
    switch (size) {
    case 2: return IS("ph") ? PH : IS("ts") ? TS : IS("id") ? ID : OTHER;
    case 3: return IS("pid") ? PID : IS("tid") ? TID : IS("cat") ? CAT : IS("dur") ? DUR : OTHER;
    case 4: return IS("name") ? NAME : IS("args") ? ARGS : OTHER;
    default: return OTHER;
    }
#undef IS
}

/* A string, or an integer as its digits. */
static const byte *read_text(Table *table, Column *column, const byte *at, const byte *end) {
    const byte *text = at, *after;
    size_t size;
    if (*at != '"') {
        const byte *digits = at + (*at == '-');
        after = skip_digits(digits, end);
        if (after == digits || (*digits == '0' && after - at > 1)) return NULL;
        size = after - at;
    } else if ((after = next_special(++text, end, '\\')) < end && *after == '"') {
        size = after++ - text;
    } else {
        Json json = {end, table->scratch};
        if (!(after = decode_string(&json, text))) return NULL;
        text = table->scratch;
        size = json.out - text;
    }
    return put_text(column, table->rows, text, size) ? after : NULL;
}

/* Microseconds, as a number or a string. */
static const byte *read_time(const byte *at, const byte *end, int64_t *ns) {
    if (*at == '"') {
        at = read_scaled(at + 1, end, 3, ns);
        return at && at < end && *at == '"' ? at + 1 : NULL;
    }
    const byte *digits = at + (*at == '-');
    if (end - digits >= 2 && *digits == '0' && is_digit(digits[1])) return NULL;
    return read_scaled(at, end, 3, ns);
}

static const byte *read_value(Table *table, int number, const byte *at, const byte *end,
                              int depth) {
    Column *column = table->columns + number;
    if (*at == 'n') return starts(at, end, "null") ? at + 4 : NULL;
    if (number == TS || number == DUR) {
        int64_t ns;
        if (!(at = read_time(at, end, &ns))) return NULL;
        if (number == TS) return append_number(column, table->rows, ns) ? at : NULL;
        return put_number(column, table->rows, ns) ? at : NULL;
    }
    if (number != ARGS && number != OTHER) return read_text(table, column, at, end);
    Json json = {end, table->scratch};
    if (!(at = copy_value(&json, at, depth)) || number == OTHER) return at;
    return put_text(column, table->rows, table->scratch, json.out - table->scratch) ? at : NULL;
}

static const byte *read_event(Table *table, const byte *at, const byte *end, int depth) {
    unsigned seen = 0;
    if (at == end || *at != '{') return NULL;
    do {
        if ((at = skip_space(at + 1, end)) == end || *at != '"') return NULL;
        const byte *key = at + 1;
        if ((at = next_special(key, end, '\\')) == end || *at != '"') return NULL;
        int number = column_of(key, at - key);
        if (number != OTHER && seen & 1u << number) return NULL;
        seen |= 1u << number;
        if ((at = skip_space(at + 1, end)) == end || *at != ':') return NULL;
        if ((at = skip_space(at + 1, end)) == end) return NULL;
        if (!(at = read_value(table, number, at, end, depth))) return NULL;
        if ((at = skip_space(at, end)) == end) return NULL;
    } while (*at == ',');
    const Column *columns = table->columns;
    size_t row = table->rows++;
    bool no_event =
        (columns[PH].codes[row] & columns[NAME].codes[row] & columns[TS].codes[row]) == NO_VALUE;
    return *at != '}' || no_event ? NULL : at + 1;
}

/* Events with commas between them, whose members nest `depth` deep at most. Returns the rows. */
EXPORT int64_t read_trace(Table *table, const byte *at, size_t size, int depth) {
    const byte *end = at + size;
    if (!begin_piece(table, OTHER, size)) return REFUSED;
    for (;;) {
        if (!begin_row(table)) return REFUSED;
        if (!(at = read_event(table, skip_space(at, end), end, depth))) return REFUSED;
        if ((at = skip_space(at, end)) == end) return table->rows;
        if (*at++ != ',') return REFUSED;
    }
}
