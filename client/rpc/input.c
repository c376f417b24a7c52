#include "client/rpc/input.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "proto/jsonrpc.h"

static const char *name_of(const char *path)
{
	return strcmp(path, "-") == 0 ? "the standard input" : path;
}

struct error *input_read_text(const char *path, char **ret)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	TRY(file_read_stream(path, LIMIT_FILE_BYTES, &content));
	return file_decode_text(&content, name_of(path), ret);
}

static bool is_plain_text(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text < ' ' && !strchr("\t\r\n", *text))
			return false;
	return true;
}

/* Whether the bytes are hex digits with NULs between them, as UTF-16 and UTF-32 have. */
static bool is_spread_hex(const struct bytes *content)
{
	CLEANUP(bytes_free) struct bytes parsed = { 0 };
	autofree char *packed = xcalloc(content->size + 1, 1);
	size_t length = 0;
	for (const uint8_t *at = content->data; at < content->data + content->size; at++) {
		if (!*at || *at >= 0xfe)
			continue;
		if (at[1])
			return false;
		packed[length++] = (char)*at;
	}
	autofree struct error *err = hex_parse(packed, &parsed);
	return !err;
}

/*
 * Text is read as hex. Raw code is never mistaken for text, since instructions hold NULs or control
 * characters.
 */
struct error *input_read_code(const char *path, json_t **ret)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	CLEANUP(bytes_free) struct bytes parsed = { 0 };
	autofree char *text = NULL;
	TRY(file_read_stream(path, (size_t)2 * LIMIT_MESSAGE_BYTES, &content));
	if (starts_with((char *)content.data, "\177ELF"))
		return error_new(ERR_BAD_FORMAT,
				 "%s is a whole ELF file; give a file with just the bytes to write",
				 name_of(path));
	free(file_decode_text(&content, path, &text));
	if (text && is_plain_text(text))
		TRY(error_prefix(hex_parse(text, &parsed), "%s: ", name_of(path)));
	else if (is_spread_hex(&content))
		return error_new(ERR_BAD_FORMAT,
				 "%s could be raw bytes, or hex text in UTF-16 or UTF-32; save the "
				 "bytes as hex text in UTF-8",
				 name_of(path));
	const struct bytes *code = parsed.size ? &parsed : &content;
	autofree char *hex = hex_format(code->data, code->size);
	*ret = json_string(hex);
	return NULL;
}

struct error *input_pass(json_t *params, const char *name, json_t *value, const char *text)
{
	enum { LARGEST_INLINE = 1 << 20 };
	autojson json_t *owned = value;
	json_object_del(params, name);
	json_object_del(params, "path");
	if (owned && strlen(text) <= LARGEST_INLINE) {
		json_object_set(params, name, owned);
		return NULL;
	}
	/* The memfd stays open until this program ends. */
	int copy = memfd_create("text", MFD_CLOEXEC);
	if (copy < 0 || !write_all(copy, text, strlen(text)))
		return error_new(ERR_LIMIT, "there is no memory for the text; split it");
	json_object_set_new(params, "path", json_sprintf("/proc/%d/fd/%d", getpid(), copy));
	return NULL;
}
