#include "client/commands/export.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "client/commands/actions.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"
#include "client/rpc/input.h"
#include "proto/patch_file.h"

static bool holds_patches(const char *path)
{
	enum { NAMED_WITHIN = 4096 };
	struct bytes start = { (uint8_t[NAMED_WITHIN]){ 0 }, NAMED_WITHIN };
	autofree char *text = NULL;
	autojson json_t *file = NULL;
	autofree struct error *err = file_read_start(path, &start);
	/* Checking the file's start first avoids reading all of a large library. */
	if (err || !memmem(start.data, start.size, PATCH_FILE_FORMAT, strlen(PATCH_FILE_FORMAT)))
		return false;
	err = file_read_text(path, LIMIT_FILE_BYTES, &text);
	if (!err)
		err = patch_file_parse(text, path, &file);
	return !err;
}

/* Refuses to overwrite other files, since a typo such as export kernel.cu would destroy one. */
static struct error *check_replaceable(const char *path)
{
	struct stat old;
	if (stat(path, &old) || !S_ISREG(old.st_mode) || !old.st_size || holds_patches(path))
		return NULL;
	return error_new(
		ERR_FILE,
		"%s is not a patch file, so it was not replaced by one; give another name, "
		"or pass --force",
		path);
}

static struct error *print_whole(json_t *file)
{
	print_json(file);
	if (fflush(stdout) == 0 && !ferror(stdout))
		return NULL;
	return error_new(ERR_FILE, "cannot write the standard output: %s; export to another place",
			 strerror(errno));
}

struct error *run_export(struct invocation *invocation, json_t **result)
{
	const char *path = invocation_local(invocation, "file");
	autojson json_t *file = NULL;
	autojson json_t *marked = NULL;
	autojson json_t *target =
		json_pack("{sO*}", "pid", json_object_get(invocation->params, "pid"));
	if (path && strcmp(path, "-") == 0)
		path = NULL;
	if (path && !invocation_local(invocation, "force"))
		TRY(check_replaceable(path));
	json_object_set(invocation->params, "tentative", json_true());
	TRY(daemon_call(invocation, METHOD_export, invocation->params, &file));
	TRY(path ? patch_file_store(path, file) : print_whole(file));
	/* The export stands even if the target has gone by now. */
	free(daemon_call(invocation, METHOD_mark_saved, target, &marked));
	size_t count = json_array_size(json_object_get(file, "kernels"));
	if (path && invocation->json)
		*result = TAKE(file);
	else if (path)
		print_line("exported the changes to %zu kernel%s to %s", count, plural(count),
			   path);
	return NULL;
}

struct error *prepare_apply(struct invocation *invocation)
{
	autofree char *text = NULL;
	json_t *file = NULL;
	TRY(prepare_file_operand(invocation));
	const char *path = invocation_local(invocation, "file");
	if (!path)
		return error_new(ERR_INVALID_PARAMS,
				 "give the file that cudaliv export has written");
	TRY(input_read_text(path, &text));
	TRY(patch_file_parse(text, path, &file));
	return input_pass(invocation->params, "patches", file, text);
}
