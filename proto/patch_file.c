#include "proto/patch_file.h"

#include "base/file.h"

bool is_patch_file(json_t *file)
{
	const char *format = json_string_value(json_object_get(file, "format"));
	return format && strcmp(format, PATCH_FILE_FORMAT) == 0;
}

struct error *patch_file_parse(const char *text, const char *name, json_t **ret)
{
	json_error_t problem;
	autojson json_t *file = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
	if (!file)
		return error_new(ERR_BAD_FORMAT,
				 "%s:%d:%d: not JSON (%s); mend it or export it again", name,
				 problem.line, problem.column, problem.text);
	if (!is_patch_file(file))
		return error_new(ERR_BAD_FORMAT, "%s is not a patch file; cudaliv export makes one",
				 name);
	*ret = TAKE(file);
	return NULL;
}

struct error *patch_file_store(const char *path, json_t *file)
{
	autofree char *text = json_dumps(file, JSON_INDENT(2));
	append_text(&text, "\n");
	if (strlen(text) > LIMIT_FILE_BYTES)
		return error_new(ERR_LIMIT,
				 "a patch file may have %d MiB; export fewer patches, with --patch",
				 LIMIT_FILE_BYTES >> 20);
	return file_replace(path, text, strlen(text));
}
