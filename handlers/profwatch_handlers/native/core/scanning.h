/* What the readers share: searching a word at a time, UTF-8, and decimal numbers. */
#pragma once

#include "table.h"

/* Times and sizes stay below this, so that the sum of two fits in 64 bits. */
#define LARGEST ((uint64_t)1 << 62)

#define EACH(value) (0x0101010101010101 * (uint64_t)(value))

/* These set the top bit of the first such byte in a word. Later bytes may be marked falsely. */
static inline uint64_t mark_below(uint64_t word, byte bound) {
    return (word - EACH(bound)) & ~word & EACH(0x80);
}
static inline uint64_t mark_equal(uint64_t word, byte value) {
    return mark_below(word ^ EACH(value), 1);
}

/* Marks control bytes, those beyond ASCII, quotes, and one more kind. */
static inline uint64_t mark_special(uint64_t word, byte other) {
    return mark_below(word, ' ') | (word & EACH(0x80)) | mark_equal(word, '"') |
           mark_equal(word, other);
}

static inline bool is_special(byte value, byte other) {
    return value < ' ' || value >= 0x80 || value == '"' || value == other;
}

/* The first special byte from `at` on, or `end`. */
static inline const byte *next_special(const byte *at, const byte *end, byte other) {
    for (; end - at >= 8; at += 8) {
        uint64_t marks = mark_special(word_at(at), other);
        if (marks) return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && !is_special(*at, other)) at++;
    return at;
}

/* The length of the character beyond ASCII at `at`, or 0 if the bytes there are not UTF-8. */
static inline size_t character_size(const byte *at, const byte *end) {
    size_t size = *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    if (!size || (size_t)(end - at) < size) return 0;
    for (size_t n = 1; n < size; n++)
        if ((at[n] & 0xC0) != 0x80) return 0;
    bool overlong = (*at == 0xE0 && at[1] < 0xA0) || (*at == 0xF0 && at[1] < 0x90);
    bool no_character = (*at == 0xED && at[1] > 0x9F) || (*at == 0xF4 && at[1] > 0x8F);
    return overlong || no_character ? 0 : size;
}

static inline bool is_digit(byte value) { return (byte)(value - '0') < 10; }

static inline const byte *skip_digits(const byte *at, const byte *end) {
    while (at < end && is_digit(*at)) at++;
    return at;
}

static inline bool add_digit(uint64_t *value, byte digit) {
    if (*value > LARGEST / 10) return false;
    *value = *value * 10 + (digit - '0');
    return true;
}

/* Reads `-12.3456` times 10 to the `places`, rounding halves away from zero.
   Returns where it ends, or NULL if there is no such number below `LARGEST`. */
static inline const byte *read_scaled(const byte *at, const byte *end, int places, int64_t *out) {
    bool negative = at < end && *at == '-';
    const byte *first = at += negative;
    uint64_t value = 0;
    for (; at < end && is_digit(*at); at++)
        if (!add_digit(&value, *at)) return NULL;
    if (at == first) return NULL;
    if (end - at >= 2 && *at == '.' && is_digit(at[1])) at++;
    for (; places; places--)
        if (!add_digit(&value, at < end && is_digit(*at) ? *at++ : '0')) return NULL;
    value += at < end && is_digit(*at) && *at >= '5';
    if (value >= LARGEST) return NULL;
    *out = negative ? -(int64_t)value : (int64_t)value;
    return skip_digits(at, end);
}
