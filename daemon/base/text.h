/* Bytes and numbers as people type them, and text made safe to show. */
#pragma once

#include "base/error.h"

struct bytes {
	uint8_t *data;
	size_t size;
};

struct bytes bytes_copy(const void *data, size_t size);
void bytes_free(struct bytes *bytes);

/*
 * Reads hex digits in memory order, in either case. White space, commas and colons may separate
 * bytes, and a single byte may carry "0x". A longer group with "0x" is refused, because listings
 * print words that way in the opposite byte order.
 */
struct error *hex_parse(const char *text, struct bytes *ret);
char *hex_format(const void *data, size_t size);

/* A whole string in decimal, or in hex after "0x". */
bool number_parse(const char *text, uint64_t *ret);

/*
 * Skips a UTF-8 byte order mark. It is called where text enters, from a file or a request, so no
 * later code sees a mark.
 */
const char *skip_bom(const char *text);

/* Cuts the white space off both ends, in place. */
char *trim(char *text);

/* A valid UTF-8 copy, with \xNN for bad bytes and for all that could steer a terminal. */
char *printable(const char *text, bool keep_newlines);
