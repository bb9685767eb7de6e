#include "json.h"

static const char SHORT_ESCAPES[] = "\"\\bfnrt/", ESCAPED[] = "\"\\\b\f\n\r\t/";

/* The four hexadecimal digits of a `\u` escape, or -1. */
static long code_unit(const byte *at, const byte *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    long unit = 0;
    for (int n = 2; n < 6; n++) {
        byte letter = (at[n] | 0x20) - 'a';
        if (!is_digit(at[n]) && letter > 5) return -1;
        unit = unit * 16 + (is_digit(at[n]) ? at[n] - '0' : letter + 10);
    }
    return unit;
}

/* NUL and half a surrogate pair are refused: the careful route reports them. */
static const byte *read_escape(const byte *at, const byte *end, long *character) {
    const char *found = end - at < 2 ? NULL : memchr(SHORT_ESCAPES, at[1], 8);
    if (found) {
        *character = ESCAPED[found - SHORT_ESCAPES];
        return at + 2;
    }
    long first = *character = code_unit(at, end);
    if (first <= 0) return NULL;
    if (first < 0xD800 || first > 0xDFFF) return at + 6;
    long second = code_unit(at + 6, end);
    if (first > 0xDBFF || second < 0xDC00 || second > 0xDFFF) return NULL;
    *character = 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
    return at + 12;
}

static byte *write_utf8(byte *out, long character) {
    static const byte LEADS[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = LEADS[following] | (byte)(character >> 6 * following);
    while (following--) *out++ = 0x80 | (character >> 6 * following & 0x3F);
    return out;
}

static byte *write_escaped(byte *out, long character) {
    if (character >= ' ' && character != '"' && character != '\\')
        return write_utf8(out, character);
    const char *found = memchr(ESCAPED, (int)character, 7);
    *out++ = '\\';
    if (found) {
        *out = SHORT_ESCAPES[found - ESCAPED];
        return out + 1;
    }
    memcpy(out, "u00", 3);
    out[3] = '0' + character / 16;
    out[4] = "0123456789ABCDEF"[character % 16];
    return out + 5;
}

static inline const byte *copy_string(Json *json, const byte *at, bool escaped) {
    const byte *end = json->end;
    byte *out = json->out;
    for (;;) {
        if (end - at >= 8) {
            uint64_t word = word_at(at), marks = mark_special(word, '\\');
            size_t plain = marks ? __builtin_ctzll(marks) / 8 : 8;
            memcpy(out, &word, 8);
            if (!marks) {
                at += 8, out += 8;
                continue;
            }
            at += plain, out += plain;
        } else {
            while (at < end && !is_special(*at, '\\')) *out++ = *at++;
            if (at == end) return NULL;
        }
        if (*at == '"') {
            json->out = out;
            return at + 1;
        }
        if (*at == '\\') {
            long character;
            if (!(at = read_escape(at, end, &character))) return NULL;
            out = escaped ? write_escaped(out, character) : write_utf8(out, character);
        } else {
            size_t size = character_size(at, end);
            if (!size) return NULL;
            while (size--) *out++ = *at++;
        }
    }
}

const byte *decode_string(Json *json, const byte *at) { return copy_string(json, at, false); }

static inline const byte *copy_quoted(Json *json, const byte *at) {
    if (at == json->end || *at != '"') return NULL;
    *json->out++ = '"';
    if ((at = copy_string(json, at + 1, true))) *json->out++ = '"';
    return at;
}

static inline const byte *skip_some_digits(const byte *at, const byte *end) {
    return at < end && is_digit(*at) ? skip_digits(at, end) : NULL;
}

const byte *skip_number(const byte *at, const byte *end) {
    at += at < end && *at == '-';
    at = at < end && *at == '0' ? at + 1 : skip_some_digits(at, end);
    if (at && at < end && *at == '.') at = skip_some_digits(at + 1, end);
    if (!at || at == end || (*at | 0x20) != 'e') return at;
    at++;
    return skip_some_digits(at + (at < end && (*at == '+' || *at == '-')), end);
}

static const byte *copy_members(Json *json, const byte *at, int depth) {
    const byte *end = json->end, closing = *at == '{' ? '}' : ']';
    *json->out++ = *at;
    at = skip_space(at + 1, end);
    if (at < end && *at == closing) {
        *json->out++ = closing;
        return at + 1;
    }
    for (;;) {
        if (closing == '}') {
            if (!(at = copy_quoted(json, at))) return NULL;
            if ((at = skip_space(at, end)) == end || *at != ':') return NULL;
            *json->out++ = ':';
            at = skip_space(at + 1, end);
        }
        if (!(at = copy_value(json, at, depth - 1))) return NULL;
        if ((at = skip_space(at, end)) == end || (*at != ',' && *at != closing)) return NULL;
        if ((*json->out++ = *at++) == closing) return at;
        at = skip_space(at, end);
    }
}

const byte *copy_value(Json *json, const byte *at, int depth) {
    const byte *end = json->end, *after;
    if (at == end) return NULL;
    switch (*at) {
    case '"': return copy_quoted(json, at);
    case '{':
    case '[': return depth > 0 ? copy_members(json, at, depth) : NULL;
    case 't': after = starts(at, end, "true") ? at + 4 : NULL; break;
    case 'f': after = starts(at, end, "false") ? at + 5 : NULL; break;
    case 'n': after = starts(at, end, "null") ? at + 4 : NULL; break;
    default: after = skip_number(at, end);
    }
    if (after) {
        memcpy(json->out, at, after - at);
        json->out += after - at;
    }
    return after;
}
