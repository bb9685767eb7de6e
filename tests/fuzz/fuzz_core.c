/* Fuzz the compiled core:
 *
 *   clang -g -O1 -fsanitize=fuzzer,address,undefined -DLIBFUZZER tests/fuzz/fuzz_core.c -o fuzz
 *
 * Without LIBFUZZER it takes inputs from stdin, each after its size in four bytes, and prints how
 * many were accepted. An input's first byte chooses the reader.
 */
#include <assert.h>
#include <stdio.h>

#include "../../handlers/profwatch_handlers/native/core/csv.c"
#include "../../handlers/profwatch_handlers/native/core/json.c"
#include "../../handlers/profwatch_handlers/native/core/numbers.c"
#include "../../handlers/profwatch_handlers/native/core/table.c"
#include "../../handlers/profwatch_handlers/native/core/trace.c"

static const int64_t UNKNOWN[] = {-1, 65535};
static const Cell CELLS[] = {
    {TEXT, 0, true, 0, NULL},       {TEXT_WITHOUT_QUOTES, 0, false, 0, NULL},
    {FLAG, 0, false, 0, NULL},      {REAL, 0, false, 0, NULL},
    {SCALED, 0, false, 2, UNKNOWN}, {MOMENT, 3, true, 0, NULL},
    {NOTHING, 0, false, 0, NULL},
};

static long accepted;

static void check_columns(const Table *table) {
    for (const Column *column = table->columns; column < table->columns + table->width; column++) {
        size_t values = 0;
        for (size_t row = 0; row < table->rows; row++) {
            assert(column->codes[row] == NO_VALUE || column->codes[row] < column->count);
            values += column->codes[row] != NO_VALUE;
        }
        assert(values == column->values);
    }
}

int LLVMFuzzerTestOneInput(const byte *data, size_t size) {
    if (!size--) return 0;
    byte choice = *data++;
    if (choice == 'n') {
        int64_t numbers[3];
        accepted += read_integers(data, size, numbers, 3);
        return 0;
    }
    /* A new one, so that its scratch is no larger than this input needs. */
    Table *table = table_new();
    for (int again = 0; again < 2; again++) {
        int64_t rows = choice == 't' ? read_trace(table, data, size, 5)
                                     : read_csv(table, data, size, choice, CELLS, 7);
        if (rows > 0) check_columns(table);
        accepted += rows > 0 && again;
    }
    table_free(table);
    return 0;
}

#ifndef LIBFUZZER
int main(void) {
    uint32_t size;
    while (fread(&size, 4, 1, stdin)) {
        byte *data = malloc(size);
        if (fread(data, 1, size, stdin) != size) return 1;
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    printf("%ld\n", accepted);
}
#endif
