#include "table.h"

#include <stdlib.h>

#define FIRST_SLOTS 256
/* At most a quarter of the slots is taken, so chance alone never makes a search this long. */
#define LONGEST_SEARCH 200
/* Offsets and codes have 32 bits. */
#define LARGEST_PIECE ((size_t)1 << 28)

/* Raise it, and `_INTERFACE` in __init__.py, with each change to what Python calls or mirrors. */
EXPORT int core_interface(void) { return 1; }

EXPORT Table *table_new(void) { return calloc(1, sizeof(Table)); }

static void drop_columns(Table *table) {
    for (size_t n = 0; n < table->width; n++) {
        free(table->columns[n].codes);
        free(table->columns[n].entries);
        free(table->columns[n].slots);
    }
    free(table->columns);
    table->columns = NULL;
    table->width = table->room = 0;
}

EXPORT void table_free(Table *table) {
    drop_columns(table);
    free(table->scratch);
    free(table);
}

EXPORT const Column *table_column(const Table *table, size_t number) {
    return &table->columns[number];
}

/* The last piece's memory is used again, since fresh pages cost more than filling them. */
bool begin_piece(Table *table, size_t width, size_t size) {
    if (size > LARGEST_PIECE) return false;
    if (width != table->width) {
        drop_columns(table);
        if (!(table->columns = calloc(width, sizeof(Column)))) return false;
        table->width = width;
    }
    for (Column *column = table->columns; column < table->columns + width; column++) {
        if (!column->slots) {
            if (!(column->slots = malloc(FIRST_SLOTS * sizeof(Slot)))) return false;
            column->mask = FIRST_SLOTS - 1;
        }
        memset(column->slots, 0, (column->mask + 1) * sizeof(Slot));
        if (table->room) memset(column->codes, 0xFF, table->room * sizeof(uint32_t));
        column->size = column->count = column->values = column->least = column->greatest = 0;
    }
    table->rows = 0;
    if (table->scratch_room < size + 8) {
        free(table->scratch);
        table->scratch = malloc(size + 8);
        table->scratch_room = table->scratch ? size + 8 : 0;
    }
    return table->scratch;
}

bool grow_rows(Table *table) {
    size_t room = table->room + table->room / 2 + 256;
    for (Column *column = table->columns; column < table->columns + table->width; column++) {
        uint32_t *codes = realloc(column->codes, room * sizeof(uint32_t));
        if (!codes) return false;
        memset(codes + table->room, 0xFF, (room - table->room) * sizeof(uint32_t));
        column->codes = codes;
    }
    table->room = room;
    return true;
}

/* Room for one more entry, or NULL. */
static byte *new_entry(Column *column, size_t size) {
    if (column->room - column->size < size) {
        size_t room = 2 * (column->size + size);
        byte *entries = realloc(column->entries, room);
        if (!entries) return NULL;
        column->entries = entries;
        column->room = room;
    }
    column->count++;
    column->size += size;
    return column->entries + column->size - size;
}

static bool keep_sparse(Column *column, bool texts) {
    if (column->count <= column->mask / 4) return true;
    size_t mask = 2 * column->mask + 1;
    Slot *slots = calloc(mask + 1, sizeof(Slot));
    if (!slots) return false;
    for (const Slot *old = column->slots; old <= column->slots + column->mask; old++) {
        if (!old->taken) continue;
        size_t at = texts ? old->key >> 32 : mix(old->key, 0);
        while (slots[at & mask].taken) at++;
        slots[at & mask] = *old;
    }
    free(column->slots);
    column->slots = slots;
    column->mask = mask;
    return true;
}

bool append_number(Column *column, size_t row, uint64_t bits) {
    byte *entry = new_entry(column, 8);
    if (!entry) return false;
    memcpy(entry, &bits, 8);
    return put_code(column, row, column->count - 1);
}

bool put_new_number(Column *column, size_t row, uint64_t bits) {
    size_t first = mix(bits, 0) & column->mask;
    for (size_t at = first; at < first + LONGEST_SEARCH; at++) {
        Slot *slot = &column->slots[at & column->mask];
        if (!slot->taken) {
            *slot = (Slot){bits, column->count + 1};
            return append_number(column, row, bits) && keep_sparse(column, false);
        }
        if (slot->key == bits) return put_code(column, row, slot->taken - 1);
    }
    return false;
}

static inline uint32_t half_word_at(const byte *at) {
    uint32_t half;
    memcpy(&half, at, 4);
    return half;
}

static inline uint32_t hash_text(const byte *text, size_t size) {
    const byte *end = text + size;
    uint64_t hash = size << 40;
    if (size >= 8) {
        for (; end - text > 16; text += 16) hash = mix(word_at(text), word_at(text + 8) ^ hash);
        return (uint32_t)mix(word_at(end - (size < 16 ? size : 16)), word_at(end - 8) ^ hash);
    }
    if (size >= 4) return (uint32_t)mix(half_word_at(text), half_word_at(end - 4) ^ hash);
    return size ? (uint32_t)mix(text[0] | text[size / 2] << 8 | end[-1] << 16, hash) : 0;
}

/* Compares a text with the entry at an offset, as Parquet orders texts. */
static int compare(const Column *column, const byte *text, size_t size, size_t offset) {
    size_t other = half_word_at(column->entries + offset);
    int order = memcmp(text, column->entries + offset + 4, size < other ? size : other);
    return order ? order : (size > other) - (size < other);
}

static bool append_text(Column *column, size_t row, const byte *text, uint32_t size) {
    size_t offset = column->size;
    byte *entry = new_entry(column, 4 + (size_t)size);
    if (!entry) return false;
    memcpy(entry, &size, 4);
    memcpy(entry + 4, text, size);
    if (compare(column, text, size, column->least) < 0) column->least = offset;
    if (compare(column, text, size, column->greatest) > 0) column->greatest = offset;
    return put_code(column, row, column->count - 1);
}

bool put_text(Column *column, size_t row, const byte *text, size_t size) {
    uint64_t hash = hash_text(text, size);
    for (size_t at = hash; at < hash + LONGEST_SEARCH; at++) {
        Slot *slot = &column->slots[at & column->mask];
        if (!slot->taken) {
            *slot = (Slot){hash << 32 | column->size, column->count + 1};
            return append_text(column, row, text, (uint32_t)size) && keep_sparse(column, true);
        }
        if (slot->key >> 32 != hash) continue;
        const byte *entry = column->entries + (uint32_t)slot->key;
        if (half_word_at(entry) == size && !memcmp(entry + 4, text, size))
            return put_code(column, row, slot->taken - 1);
    }
    return false;
}
