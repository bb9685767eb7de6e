/* Flawless CSV rows to one column for each of the file's. */
#include <math.h>
#include <stdlib.h>

#include "scanning.h"

/* Mirrored by `Take` and `Cell` in table.py. */
enum { NOTHING, TEXT, TEXT_WITHOUT_QUOTES, FLAG, REAL, SCALED, MOMENT };
typedef struct {
    int take;
    /* Of `SCALED` and `MOMENT`: the power of ten to multiply by. */
    int places;
    /* A row is refused if all such cells are NULL. */
    int required;
    /* Integers that stand for NULL. */
    int unknown_count;
    const int64_t *unknown;
} Cell;

typedef struct {
    const byte *first, *end;
} Span;

/* A cell of up to seven bytes that a column has had. */
typedef struct {
    uint64_t bytes;
    uint32_t code;
    bool known;
} Memo;
#define MEMOS 1024
/* DuckDB refuses such a duration, and so leaves its piece to the careful route. */
#define LONGEST 1000000000000000000

/* Up to a delimiter or the end of a line. */
static inline const byte *read_bare(const byte *at, const byte *end, byte delimiter) {
    while ((at = next_special(at, end, delimiter)) < end) {
        if (*at == delimiter || *at == '\n' || *at == '\r') return at;
        size_t size = *at == '\t' ? 1 : character_size(at, end);
        if (!size) break;
        at += size;
    }
    return NULL;
}

/* From after the opening quote to after the closing one. The text is written to `out`. */
static const byte *read_quoted(const byte *at, const byte *end, byte *out, Span *text) {
    text->first = out;
    while (at < end && *at) {
        if (*at == '"' && (++at == end || *at != '"')) {
            text->end = out;
            return at;
        }
        size_t size = *at < 0x80 ? 1 : character_size(at, end);
        if (!size) break;
        while (size--) *out++ = *at++;
    }
    return NULL;
}

static inline bool is(Span text, const char *wanted) {
    size_t size = strlen(wanted);
    return (size_t)(text.end - text.first) == size && !memcmp(text.first, wanted, size);
}

/* The C library rounds rightly, but also takes hexadecimal, NaN and a locale's comma. */
static bool read_long_real(Span text, double *value) {
    char copy[64], *end;
    size_t size = text.end - text.first;
    if (size >= sizeof copy) return false;
    memcpy(copy, text.first, size);
    copy[size] = 0;
    if (strspn(copy, "0123456789.eE+-") != size) return false;
    *value = strtod(copy, &end);
    return end == copy + size && isfinite(*value);
}

static inline bool read_real(Span text, double *value) {
    static const double POWERS[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const byte *at = text.first, *point = text.end - 1;
    uint64_t digits = 0;
    if (!is_digit(*at) || text.end - at > 15) return read_long_real(text, value);
    for (; at < text.end && is_digit(*at); at++) digits = digits * 10 + (*at - '0');
    if (at < text.end && *at == '.')
        for (point = at++; at < text.end && is_digit(*at); at++) digits = digits * 10 + (*at - '0');
    if (at < text.end) return read_long_real(text, value);
    /* Both are exact in a double, so the quotient is rounded once. */
    *value = (double)(int64_t)digits / POWERS[text.end - 1 - point];
    return true;
}

static inline bool put_scaled(const Cell *cell, Column *column, size_t row, Span text) {
    int64_t value;
    if (read_scaled(text.first, text.end, cell->places, &value) != text.end) return false;
    if (cell->take == MOMENT) return append_number(column, row, value);
    if (cell->places && llabs(value) >= LONGEST) return false;
    for (int n = 0; n < cell->unknown_count; n++)
        if (value == cell->unknown[n]) return true;
    return put_number(column, row, value);
}

static inline bool put_cell(Table *table, const Cell *cell, Column *column, Span text) {
    size_t row = table->rows;
    if (cell->take == NOTHING || text.first == text.end || is(text, "N/A")) return true;
    if (cell->take == TEXT) return put_text(column, row, text.first, text.end - text.first);
    if (cell->take == TEXT_WITHOUT_QUOTES) {
        byte *out = table->scratch;
        for (const byte *at = text.first; at < text.end; at++)
            if (*at != '"') *out++ = *at;
        return put_text(column, row, table->scratch, out - table->scratch);
    }
    if (cell->take == FLAG)
        return (is(text, "NO") || is(text, "YES")) && put_number(column, row, *text.first == 'Y');
    /* The vendor ends some numbers with a tab, to keep spreadsheets from rounding them. */
    if (text.end[-1] == '\t' && --text.end == text.first) return false;
    if (cell->take != REAL) return put_scaled(cell, column, row, text);
    double value;
    uint64_t bits;
    if (!read_real(text, &value)) return false;
    memcpy(&bits, &value, 8);
    return put_number(column, row, bits);
}

static const byte *read_cell(Table *table, const Cell *cell, Column *column, const byte *at,
                             const byte *end, byte delimiter) {
    Span text = {at, at};
    if (at < end && *at == '"')
        at = read_quoted(at + 1, end, table->scratch, &text);
    else
        at = text.end = read_bare(at, end, delimiter);
    return at && put_cell(table, cell, column, text) ? at : NULL;
}

/* Most cells are short and recur, so their bytes lead straight to the code that they had before. */
static inline const byte *recall_cell(Table *table, const Cell *cell, Column *column, Memo *memos,
                                      const byte *at, const byte *end, byte delimiter) {
    uint64_t word = end - at >= 8 ? word_at(at) : EACH('x');
    uint64_t marks = mark_special(word, delimiter);
    if (!marks || cell->take == MOMENT) return read_cell(table, cell, column, at, end, delimiter);
    /* With the byte that ends it, which tells it from a longer cell that begins alike. */
    uint64_t bytes = word & (marks ^ (marks - 1));
    const byte *after = at + __builtin_ctzll(marks) / 8;
    Memo *memo = &memos[mix(bytes, 0) % MEMOS];
    uint32_t *code = &column->codes[table->rows];
    if (memo->known && memo->bytes == bytes) {
        column->values += (*code = memo->code) != NO_VALUE;
        return after;
    }
    at = read_cell(table, cell, column, at, end, delimiter);
    if (at == after) *memo = (Memo){bytes, *code, true};
    return at;
}

static const byte *read_row(Table *table, const Cell *cells, Memo *memos, const byte *at,
                            const byte *end, byte delimiter, bool crlf) {
    bool identified = false, required = false;
    if (*at == '\n' || *at == '\r') return NULL;
    for (size_t n = 0, width = table->width; n < width; n++) {
        Column *column = table->columns + n;
        at = recall_cell(table, cells + n, column, memos + n * MEMOS, at, end, delimiter);
        if (!at) return NULL;
        if (cells[n].required) {
            required = true;
            identified |= column->codes[table->rows] != NO_VALUE;
        }
        bool last = n + 1 == width;
        if (last && crlf && (at == end || *at++ != '\r')) return NULL;
        if (at == end || *at++ != (last ? '\n' : delimiter)) return NULL;
    }
    table->rows++;
    return identified || !required ? at : NULL;
}

/* Whole lines of `width` cells each. Returns the rows. */
EXPORT int64_t read_csv(Table *table, const byte *at, size_t size, byte delimiter,
                        const Cell *cells, size_t width) {
    const byte *end = at + size;
    /* A mark of byte order, or lines that end in two ways, show that someone has edited it. */
    if (size >= 3 && !memcmp(at, "\xEF\xBB\xBF", 3)) return REFUSED;
    bool crlf = size >= 2 && end[-2] == '\r';
    if (!width || !begin_piece(table, width, size)) return REFUSED;
    Memo *memos = calloc(width * MEMOS, sizeof(Memo));
    if (!memos) return REFUSED;
    while (at && at < end)
        at = begin_row(table) ? read_row(table, cells, memos, at, end, delimiter, crlf) : NULL;
    free(memos);
    return at ? (int64_t)table->rows : REFUSED;
}
