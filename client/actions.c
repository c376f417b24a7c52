#include "client/actions.h"

#include <unistd.h>

#include "base/file.h"
#include "client/arguments.h"
#include "client/daemon.h"
#include "client/print.h"

enum { LARGEST_INPUT = 1 << 30 };

struct error *read_input(const char *path, struct bytes *ret)
{
	return file_read_stream(path, LARGEST_INPUT, ret);
}

static bool is_plain_text(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text < ' ' && !strchr("\t\r\n", *text))
			return false;
	return true;
}

/* Text is read as hex. Code is never taken for it: instructions hold NULs or control characters. */
static struct error *read_code_file(const char *path, json_t **ret)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	CLEANUP(bytes_free) struct bytes parsed = { 0 };
	autofree char *text = NULL;
	TRY(read_input(path, &content));
	if (starts_with((char *)content.data, "\177ELF"))
		return error_new(ERR_BAD_FORMAT,
				 "%s is a whole ELF file; give a file with just the bytes to write",
				 path);
	free(file_decode_text(&content, path, &text));
	if (text && is_plain_text(text))
		TRY(error_prefix(hex_parse(text, &parsed), "%s: ", path));
	autofree char *hex = parsed.size ? hex_format(parsed.data, parsed.size)
					 : hex_format(content.data, content.size);
	*ret = json_string(hex);
	return NULL;
}

static struct error *set_string(json_t *object, const char *name, const char *text)
{
	json_t *value = NULL;
	TRY(argument_string(text, &value));
	json_object_set_new(object, name, value);
	return NULL;
}

static struct error *prepare_ranges(struct invocation *invocation)
{
	json_t *params = invocation->params;
	if (json_object_get(params, "expect"))
		return error_new(ERR_INVALID_PARAMS, "--expect goes with one place only");
	json_t *ranges = json_pack("[{sO}]", "at", json_object_get(params, "at"));
	json_object_set_new(params, "ranges", ranges);
	json_object_del(params, "at");
	for (size_t i = 0; i < invocation->operand_count; i++) {
		if (i % 2)
			json_array_append_new(ranges, json_object());
		TRY(set_string(json_array_get(ranges, (i + 1) / 2), i % 2 ? "at" : "bytes",
			       invocation->operands[i]));
	}
	return NULL;
}

struct error *prepare_write(struct invocation *invocation)
{
	const char *file = invocation_local(invocation, "file");
	size_t count = invocation->operand_count;
	static const char *const without_bytes[] = { "asm", "nop", "flip_bit", "control" };
	for (size_t i = 0; !file && !count && i < ARRAY_SIZE(without_bytes); i++)
		if (json_object_get(invocation->params, without_bytes[i]))
			return NULL;
	if (!json_object_get(invocation->params, "at") || (file ? count != 0 : count % 2 == 0))
		return error_new(ERR_INVALID_PARAMS,
				 "give a place and then its bytes, as one argument or with --file");
	if (count > 1)
		return prepare_ranges(invocation);
	if (!file)
		return set_string(invocation->params, "bytes", *invocation->operands);
	json_t *bytes = NULL;
	TRY(read_code_file(file, &bytes));
	json_object_set_new(invocation->params, "bytes", bytes);
	return NULL;
}

struct error *prepare_file_operand(struct invocation *invocation)
{
	if (invocation->operand_count > 1)
		return error_new(ERR_INVALID_PARAMS, "'%s' is one argument too many",
				 invocation->operands[1]);
	if (invocation->operand_count)
		json_object_set_new(invocation->local, "file",
				    json_string_nocheck(*invocation->operands));
	return NULL;
}

struct error *prepare_path(struct invocation *invocation)
{
	const char *path = text_of(invocation->params, "path");
	if (!*path || strcmp(path, "-") == 0 || invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS, "give the name of one file");
	if (*path == '/')
		return NULL;
	autofree char *folder = getcwd(NULL, 0);
	if (!folder)
		return error_new(ERR_FILE, "the current folder is gone; give the path from /");
	autofree char *whole = xasprintf("%s/%s", folder, path);
	return set_string(invocation->params, "path", whole);
}

struct error *prepare_apply(struct invocation *invocation)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	autofree char *text = NULL;
	TRY(prepare_file_operand(invocation));
	const char *path = invocation_local(invocation, "file");
	if (!path)
		return error_new(ERR_INVALID_PARAMS,
				 "give the file that cudaliv export has written");
	TRY(read_input(path, &content));
	TRY(file_decode_text(&content, path, &text));
	json_error_t problem;
	autojson json_t *file = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
	if (!file)
		return error_new(ERR_BAD_FORMAT,
				 "%s:%d:%d: not JSON (%s); mend it or export it again", path,
				 problem.line, problem.column, problem.text);
	if (!json_is_object(file))
		return error_new(ERR_BAD_FORMAT, "%s is not a patch file; cudaliv export makes one",
				 path);
	json_object_set(invocation->params, "patches", file);
	return NULL;
}

struct error *run_kernels(struct invocation *invocation, json_t **result)
{
	TRY(daemon_call(invocation, METHOD_kernels, invocation->params, result));
	if (invocation_local(invocation, "names") && !invocation->json) {
		print_kernel_names(*result);
		json_decref(TAKE(*result));
	}
	return NULL;
}

struct error *run_export(struct invocation *invocation, json_t **result)
{
	const char *path = invocation_local(invocation, "file");
	TRY(daemon_call(invocation, METHOD_export, invocation->params, result));
	if (!path || strcmp(path, "-") == 0)
		return NULL;
	autofree char *text = json_dumps(*result, JSON_INDENT(2));
	append_text(&text, "\n");
	TRY(file_replace(path, text, strlen(text)));
	if (!invocation->json) {
		size_t count = json_array_size(json_object_get(*result, "kernels"));
		print_line("exported the changes to %zu kernel%s to %s", count, plural(count),
			   path);
		json_decref(TAKE(*result));
	}
	return NULL;
}

struct error *run_shutdown(struct invocation *invocation, json_t **result)
{
	invocation->no_start = true;
	TRY(daemon_call(invocation, METHOD_stop, invocation->params, result));
	daemon_await_end();
	return NULL;
}
