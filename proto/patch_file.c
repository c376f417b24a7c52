#include "proto/patch_file.h"

#include "base/file.h"

static bool is_patch_file(json_t *file)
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
				 "%s:%d:%d: not JSON (%s); fix it or export it again", name,
				 problem.line, problem.column, problem.text);
	if (!is_patch_file(file))
		return error_new(ERR_BAD_FORMAT, "%s is not a patch file; cudaliv export makes one",
				 name);
	*ret = TAKE(file);
	return NULL;
}

static const char *member_text(json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static size_t member_size(json_t *object, const char *name)
{
	CLEANUP(bytes_free) struct bytes bytes = member_bytes(object, name);
	return bytes.size;
}

static bool has_offset(json_t *object)
{
	return number_parse(member_text(object, "offset"), &(uint64_t){ 0 });
}

static struct error *check_replacement(json_t *replacement, const char *name, bool is_by_name)
{
	static const char magic[] = "\177ELF";
	CLEANUP(bytes_free) struct bytes cubin = member_bytes(replacement, "cubin");
	bool is_whole =
		member_text(replacement, "ptx")
			? is_by_name && !cubin.size
			: cubin.size > strlen(magic) && !memcmp(cubin.data, magic, strlen(magic));
	return is_whole ? NULL : error_new(ERR_BAD_FORMAT, "the cubin for %s is damaged", name);
}

static struct error *check_kernel(json_t *kernel)
{
	enum { DIGEST_SIZE = 32 };
	const char *name = member_text(kernel, "name");
	json_t *replacement = json_object_get(kernel, "replacement"), *item;
	bool has_size = json_is_integer(json_object_get(kernel, "size"));
	bool is_by_name =
		*name && json_is_object(replacement) && !has_size && !member_text(kernel, "sha256");
	if (!is_by_name && !has_size)
		return error_new(ERR_BAD_FORMAT, "the size of %s is missing", name);
	if (!is_by_name && member_size(kernel, "sha256") != DIGEST_SIZE)
		return error_new(ERR_BAD_FORMAT, "the sha256 of %s must have 64 digits", name);
	for (size_t i = 0; (item = json_array_get(json_object_get(kernel, "changes"), i)); i++)
		if (!has_offset(item) || member_size(item, "before") != member_size(item, "after"))
			return error_new(ERR_BAD_FORMAT,
					 "change %zu of %s needs an offset such as 0x60, and as "
					 "many bytes before as after",
					 i + 1, name);
	for (size_t i = 0; (item = json_array_get(json_object_get(kernel, "annexes"), i)); i++)
		if (!has_offset(item))
			return error_new(ERR_BAD_FORMAT, "annex %zu of %s needs an offset in hex",
					 i + 1, name);
	return json_is_object(replacement) ? check_replacement(replacement, name, is_by_name)
					   : NULL;
}

static struct error *check_kernels(json_t *file)
{
	TRY(fields_check(patch_file_fields, file, ""));
	json_t *kernels = json_object_get(file, "kernels");
	for (size_t i = 0; i < json_array_size(kernels); i++)
		TRY(check_kernel(json_array_get(kernels, i)));
	return json_array_size(kernels) ? NULL : error_new(ERR_BAD_FORMAT, "it lists no kernel");
}

struct error *patch_file_check(json_t *file)
{
	json_int_t version;
	if (!is_patch_file(file) || json_unpack(file, "{sI}", "version", &version))
		return error_new(
			ERR_BAD_FORMAT,
			"this is not a patch file, which has \"format\": \"" PATCH_FILE_FORMAT
			"\" and a version; cudaliv export makes one");
	if (version < PATCH_FILE_FIRST_VERSION || version > PATCH_FILE_VERSION)
		return error_new(ERR_BAD_FORMAT,
				 "the patch file has version %lld and this cudalive reads up to "
				 "version %d; use the release that wrote it",
				 version, PATCH_FILE_VERSION);
	autofree struct error *err = check_kernels(file);
	return err ? error_new(ERR_BAD_FORMAT,
			       "the patch file is damaged: %s; fix it or export it again",
			       err->message)
		   : NULL;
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
