/* launch.capture and launch.describe. */
#include <libgen.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/file.h"
#include "compiler/launch_condition.h"
#include "engine/names.h"
#include "linker/reshape.h"
#include "methods/trials.h"
#include "trial/difference.h"
#include "trial/trust.h"

static json_t *json_buffers(const struct replay *replay)
{
	const struct capture *capture = &replay->capture;
	CLEANUP(signature_free)
	struct signature signature = signature_of_kernel(capture->kernel.name, &replay->old.needs);
	autofree struct difference *changes =
		byte_differences_of(&replay->buffers, capture->before.data, capture->after.data);
	json_t *list = json_array();
	for (size_t i = 0; i < replay->buffers.count; i++) {
		const struct buffer *buffer = &replay->buffers.items[i];
		autofree char *title = buffer_title(buffer, NULL);
		if (buffer->kind > BUFFER_POINTED)
			continue;
		json_t *item = json_buffer(buffer, title);
		json_object_update_new(
			item, json_pack("{ss? so? sI sI sI}", "type",
					buffer->kind == BUFFER_ARGUMENT
						? signature.items[buffer->argument].element
						: NULL,
					"variable",
					buffer->variable ? json_printable(buffer->variable) : NULL,
					"size", (json_int_t)buffer->size, "offset",
					(json_int_t)buffer->offset, "changed",
					(json_int_t)changes[i].count));
		json_array_append_new(list, item);
	}
	return list;
}

static json_t *json_capture(const struct replay *replay, const char *path)
{
	const struct capture *capture = &replay->capture;
	const struct captured_kernel *kernel = &capture->kernel;
	autofree char *name = stable_name(kernel->name);
	json_t *item = json_launch_facts(&kernel->launch), *arguments = json_array();
	for (size_t i = 0; i < replay->old.needs.parameter_count; i++) {
		struct parameter parameter = replay->old.needs.layout[i];
		json_array_append_new(arguments, json_hex(kernel->arguments.data + parameter.offset,
							  parameter.size));
	}
	json_object_update_new(
		item, json_pack("{so so so sb sI sI so so}", "path", json_printable(path), "kernel",
				json_printable(name), "arch", json_sprintf("sm_%u", capture->arch),
				"replaced", capture->replacement.name != NULL, "bytes",
				(json_int_t)capture_bytes(capture), "memory_size",
				(json_int_t)capture->size, "arguments", arguments, "buffers",
				json_buffers(replay)));
	return item;
}

/* If there are several captures, each file has its number before the extension. */
static char *numbered_path(const char *path, int64_t number, int64_t count)
{
	const char *dot = strrchr(strrchr(path, '/'), '.');
	int stem = (int)(dot ? (size_t)(dot - path) : strlen(path));
	return count == 1 ? xstrdup(path)
			  : xasprintf("%.*s.%d%s", stem, path, (int)number, path + stem);
}

static struct error *check_destinations(const char *path, int64_t count)
{
	autofree char *copy = xstrdup(path);
	const char *folder = dirname(copy);
	TRY(check_absolute(path));
	if (access(folder, W_OK))
		return error_new(ERR_FILE,
				 "cannot write into %s; check the path and its permissions",
				 folder);
	for (int64_t number = 1; number <= count; number++) {
		autofree char *own = numbered_path(path, number, count);
		TRY(capture_check_destination(own));
	}
	return NULL;
}

static struct error *resolve(struct call *call, struct taking *ret, char **title)
{
	struct program *program = &call->target->program;
	CLEANUP(bytes_free) struct bytes image = { 0 };
	CLEANUP(opened_kernel_free) struct opened_kernel opened = { 0 };
	struct location at;
	TRY(lock_begin(&call->request.lock));
	TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	struct function *kernel = catalog_origin(&program->catalog, at.function);
	*title = xstrdup(function_demangled(kernel));
	if (!kernel->elf.is_kernel)
		return error_new(ERR_NO_KERNEL,
				 "%s is a device function, which has no launches; name a kernel "
				 "that calls it",
				 *title);
	TRY(program_copy_image(program, kernel->module, &image));
	TRY(kernel_of_cubin(&image, kernel->elf.name, &opened));
	CLEANUP(signature_free)
	struct signature signature = signature_of_kernel(kernel->elf.name, &opened.needs);
	*ret = (struct taking){ &call->request.lock,
				call->target->live,
				kernel->elf.address,
				.timeout_ms = call->request.options.timeout_ms,
				.most_bytes = MOST_CAPTURED_BYTES,
				.insists = true };
	return launch_condition_compile(param_string(call, "if"), &signature, &ret->condition);
}

static struct error *capture_to(struct call *call, const struct taking *taking, const char *path)
{
	CLEANUP(replay_free) struct replay replay = { 0 };
	uint64_t size;
	TRY(take_replay(taking, &replay));
	TRY(replay_require_trust(&replay));
	sandbox_stop(&replay.sandbox);
	TRY(capture_write(&replay.capture, path, &size));
	json_t *item = json_capture(&replay, path);
	json_object_set_new(item, "file_size", json_integer((json_int_t)size));
	json_array_append_new(json_object_get(call->result, "captures"), item);
	return NULL;
}

static struct error *capture_all(struct call *call, struct taking *taking, const char *title)
{
	int64_t count = param_int(call, "count", 1);
	call->result = json_pack("{s[] s[]}", "captures", "warnings");
	for (int64_t number = 1; number <= count; number++, taking->node++) {
		autofree char *path = numbered_path(param_string(call, "path"), number, count);
		struct error *err = replay_advise(capture_to(call, taking, path));
		TRY(number == 1 ? error_prefix(err, "%s is not captured: ", title)
				: error_prefix(err, "only %d of the captures were written: ",
					       (int)number - 1));
	}
	return NULL;
}

struct error *handle_capture(struct call *call)
{
	autofree char *title = NULL;
	struct taking taking = { 0 };
	TRY(check_destinations(param_string(call, "path"), param_int(call, "count", 1)));
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	TRY(resolve(call, &taking, &title));
	TRY(kept_lock(&call->target->replays, taking.lock));
	struct error *err = capture_all(call, &taking, title);
	kept_unlock(&call->target->replays);
	return err;
}

static struct error *unpack(const struct capture *capture, const char *folder)
{
	autofree char *before = path_under(folder, "before"), *after = path_under(folder, "after");
	TRY(check_absolute(folder));
	if (!access(before, F_OK) || !access(after, F_OK))
		return error_new(ERR_FILE,
				 "%s has a file 'before' or 'after' already; give an empty folder",
				 folder);
	TRY(file_replace_privately(before, capture->before.data, capture->size));
	return file_replace_privately(after, capture->after.data, capture->size);
}

struct error *handle_describe(struct call *call)
{
	CLEANUP(replay_free) struct replay replay = { 0 };
	const char *path = param_string(call, "path"), *folder = param_string(call, "unpack");
	TRY(check_absolute(path));
	TRY(capture_read(path, NULL, &replay.capture));
	TRY(error_prefix(replay_open(&replay), "%s cannot be used: ", path));
	if (folder)
		TRY(unpack(&replay.capture, folder));
	call->result = json_capture(&replay, path);
	return NULL;
}
