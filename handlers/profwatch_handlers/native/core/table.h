/* The columns of one piece of a file, each as a dictionary and a code for every row. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Words are read, and Parquet is written, in little-endian order."
#endif

#define EXPORT __attribute__((visibility("default")))
#define NO_VALUE UINT32_MAX
/* What a reader returns for input that it leaves to the slower routes. */
#define REFUSED (-1)

typedef unsigned char byte;

typedef struct {
    /* A number's own bits. For a text, half of its hash above its offset in `entries`. */
    uint64_t key;
    /* One more than the entry's code: 0 marks a free slot. */
    uint64_t taken;
} Slot;

/* Mirrored by `_Column` in table.py. */
typedef struct {
    uint32_t *codes;
    /* As Parquet's PLAIN encoding: eight bytes for a number, a length and bytes for a text. */
    byte *entries;
    size_t size, count, values;
    /* The offsets of the least and the greatest text. */
    size_t least, greatest;
    size_t room, mask;
    Slot *slots;
} Column;

typedef struct {
    Column *columns;
    size_t width, rows, room;
    /* Holds any one value of the piece, with a word to spare. */
    byte *scratch;
    size_t scratch_room;
} Table;

/* Each returns false if memory runs out, or if the values were made to collide. */
bool begin_piece(Table *table, size_t width, size_t size);
bool grow_rows(Table *table);
bool put_text(Column *column, size_t row, const byte *text, size_t size);
bool put_new_number(Column *column, size_t row, uint64_t bits);
/* For a column whose values hardly repeat: every row gets an entry of its own. */
bool append_number(Column *column, size_t row, uint64_t bits);

/* The row `table->rows` is then NULL in every column, until a value is put. */
static inline bool begin_row(Table *table) { return table->rows < table->room || grow_rows(table); }

static inline uint64_t word_at(const byte *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

static inline uint64_t mix(uint64_t a, uint64_t b) {
    unsigned __int128 product =
        (unsigned __int128)(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xC2B2AE3D27D4EB4F);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline bool put_code(Column *column, size_t row, size_t code) {
    column->codes[row] = (uint32_t)code;
    column->values++;
    return true;
}

static inline bool put_number(Column *column, size_t row, uint64_t bits) {
    const Slot *slot = &column->slots[mix(bits, 0) & column->mask];
    if (slot->taken && slot->key == bits) return put_code(column, row, slot->taken - 1);
    return put_new_number(column, row, bits);
}
