#include "client/commands/actions.h"

#include <unistd.h>

#include "client/print/print.h"
#include "client/rpc/daemon.h"
#include "client/rpc/input.h"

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
	TRY(input_read_code(file, &bytes));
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

struct error *make_absolute(struct invocation *invocation, const char *name)
{
	const char *path = text_of(invocation->params, name);
	if (!*path || strcmp(path, "-") == 0 || invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS, "give the name of one file");
	if (*path == '/')
		return NULL;
	autofree char *folder = getcwd(NULL, 0);
	if (!folder)
		return error_new(ERR_FILE, "the current folder is gone; give the path from /");
	autofree char *whole = xasprintf("%s/%s", folder, path);
	return set_string(invocation->params, name, whole);
}

struct error *prepare_path(struct invocation *invocation)
{
	return make_absolute(invocation, "path");
}

struct error *run_kernels(struct invocation *invocation, json_t **result)
{
	json_t *kernel;
	size_t hidden = 0;
	TRY(daemon_call(invocation, METHOD_kernels, invocation->params, result));
	if (!invocation->json && !invocation_local(invocation, "all") &&
	    !invocation_local(invocation, "names") && isatty(STDOUT_FILENO)) {
		json_t *loaded = json_array();
		FOR_EACH (kernel, *result, "kernels")
			if (bool_of(kernel, "loaded"))
				json_array_append(loaded, kernel);
			else
				hidden++;
		json_object_set_new(*result, "kernels", loaded);
		json_object_set_new(*result, "hidden", json_integer((json_int_t)hidden));
	}
	if (invocation_local(invocation, "names") && !invocation->json) {
		print_kernel_names(*result);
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
