/* A column of a database, as SQLite's JSON array of it, to integers. */
#include "json.h"

/* `count` integers, bare or quoted, with commas between them. `null` becomes INT64_MIN. */
EXPORT bool read_integers(const byte *at, size_t size, int64_t *out, size_t count) {
    const byte *end = at + size;
    for (size_t n = 0; n < count; n++) {
        if (n && (at == end || *at++ != ',')) return false;
        if (starts(at, end, "null")) {
            out[n] = INT64_MIN;
            at += 4;
            continue;
        }
        bool quoted = at < end && *at == '"';
        at += quoted;
        bool negative = at < end && *at == '-';
        const byte *first = at += negative;
        uint64_t value = 0;
        for (; at < end && is_digit(*at); at++) value = value * 10 + (*at - '0');
        if (at == first || at - first > 19 || value > INT64_MAX) return false;
        if (quoted && (at == end || *at++ != '"')) return false;
        out[n] = negative ? -(int64_t)value : (int64_t)value;
    }
    return at == end;
}
