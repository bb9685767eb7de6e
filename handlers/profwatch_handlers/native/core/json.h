/* Strict JSON. Each function returns where its value ends, or NULL if it is not valid. */
#pragma once

#include "scanning.h"

typedef struct {
    const byte *end;
    /* Where the next byte is written. No more are written than read, and up to a word beyond. */
    byte *out;
} Json;

/* A string, from after its opening quote: as the text that it means. */
const byte *decode_string(Json *json, const byte *at);
/* Any value that nests `depth` deep at most: without spaces, and with the fewest escapes. */
const byte *copy_value(Json *json, const byte *at, int depth);
const byte *skip_number(const byte *at, const byte *end);

static inline const byte *skip_space(const byte *at, const byte *end) {
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

static inline bool starts(const byte *at, const byte *end, const char *text) {
    return (size_t)(end - at) >= strlen(text) && !memcmp(at, text, strlen(text));
}
