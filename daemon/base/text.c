#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

static const char hex_digits[] = "0123456789abcdefABCDEF";

struct bytes bytes_copy(const void *data, size_t size)
{
	return (struct bytes){ xmemdup(data, size), size };
}

void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){ 0 };
}

static int digit_value(char digit)
{
	return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

struct error *hex_parse(const char *text, struct bytes *ret)
{
	static const char separators[] = " \t\r\n,:";
	autofree uint8_t *data = xcalloc(strlen(text) / 2, 1);
	size_t size = 0;
	for (const char *at = text; *(at += strspn(at, separators));) {
		bool prefixed = at[0] == '0' && (at[1] | 0x20) == 'x';
		const char *group = prefixed ? at + 2 : at;
		size_t length = strspn(group, hex_digits);
		int shown = (int)MIN(strcspn(at, separators), 40);
		if (group[length] && !strchr(separators, group[length]))
			return error_new(
				ERR_INVALID_PARAMS,
				"'%.*s' is not hex (character %td); give bytes as in 00ff1a2b",
				shown, at, group + length - text + 1);
		if (prefixed && length > 2)
			return error_new(
				ERR_INVALID_PARAMS,
				"'%.*s' could be a number or bytes, whose orders are opposite; "
				"give the bytes in memory order, without 0x",
				shown, at);
		if (length % 2 || !length)
			return error_new(ERR_INVALID_PARAMS,
					 "'%.*s' has %zu hex digits; give two for each byte", shown,
					 at, length);
		for (at = group; at < group + length; at += 2)
			data[size++] = (uint8_t)(digit_value(at[0]) << 4 | digit_value(at[1]));
	}
	if (!size)
		return error_new(ERR_INVALID_PARAMS,
				 "no bytes are given; give hex, as in 00ff1a2b");
	*ret = (struct bytes){ TAKE(data), size };
	return NULL;
}

char *hex_format(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	char *text = xcalloc(2 * size + 1, 1);
	for (size_t i = 0; i < size; i++) {
		text[2 * i] = hex_digits[bytes[i] >> 4];
		text[2 * i + 1] = hex_digits[bytes[i] & 15];
	}
	return text;
}

bool number_parse(const char *text, uint64_t *ret)
{
	bool hex = text[0] == '0' && (text[1] | 0x20) == 'x';
	const char *digits = hex ? text + 2 : text;
	if (!*digits || digits[strspn(digits, hex ? hex_digits : "0123456789")])
		return false;
	errno = 0;
	*ret = strtoull(digits, NULL, hex ? 16 : 10);
	return errno == 0;
}

const char *skip_bom(const char *text)
{
	return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

char *trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = 0;
	return text;
}

/* The length of the harmless character at the start of text, or 0. */
static size_t harmless_length(const uint8_t *text)
{
	static const uint32_t smallest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	if (*text < 0x80)
		return *text >= 0x20 && *text != 0x7f;
	size_t length = *text >= 0xf8	? 0
			: *text >= 0xf0 ? 4
			: *text >= 0xe0 ? 3
			: *text >= 0xc0 ? 2
					: 0;
	uint32_t point = *text & (0x7fu >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3f);
	}
	bool surrogate = point >= 0xd800 && point <= 0xdfff;
	bool reorders =
		(point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
	return point < smallest[length] || point > 0x10ffff || surrogate || reorders ? 0 : length;
}

char *printable(const char *text, bool keep_newlines)
{
	char *copy = xcalloc(strlen(text) + 1, 4), *out = copy;
	while (*text) {
		size_t length =
			keep_newlines && *text == '\n' ? 1 : harmless_length((const uint8_t *)text);
		if (length) {
			out = mempcpy(out, text, length);
			text += length;
		} else {
			out += sprintf(out, "\\x%02x", (uint8_t)*text++);
		}
	}
	return copy;
}
