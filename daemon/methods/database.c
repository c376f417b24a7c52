#include "methods/database.h"

#include <libgen.h>
#include <unistd.h>

#include "base/file.h"
#include "methods/handlers.h"

static const char *member(json_t *entry, const char *name)
{
	const char *text = json_string_value(json_object_get(entry, name));
	return text ? text : "";
}

static bool names_file(const char *name, const char *folder, const char *real)
{
	autofree char *path = path_under(folder, name);
	autofree char *resolved = realpath(path, NULL);
	return resolved && strcmp(resolved, real) == 0;
}

static struct error *add_entry(json_t *entry, const char *real, struct flags *flags)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(words_free) struct words given = { 0 };
	const char *folder = member(entry, "directory");
	json_t *arguments = json_object_get(entry, "arguments");
	for (size_t i = 0; json_is_string(json_array_get(arguments, i)); i++)
		words_add(&command, "%s", json_string_value(json_array_get(arguments, i)));
	if (!command.count)
		words_split(&command, member(entry, "command"));
	/* The words before the first flag are the compiler, and whatever starts it. */
	for (size_t i = 0; i < command.count; i++)
		if (given.count ? !names_file(command.items[i], folder, real)
				: *command.items[i] == '-')
			words_add(&given, "%s", command.items[i]);
	return flags_add(flags, &given, folder);
}

static struct error *search(const char *database, const char *real, struct flags *flags,
			    bool *found)
{
	CLEANUP(bytes_free) struct bytes content = { 0 };
	autofree char *text = NULL;
	json_error_t problem;
	if (access(database, F_OK))
		return NULL;
	TRY(file_read(database, SIZE_MAX, &content));
	TRY(file_decode_text(&content, database, &text));
	autojson json_t *entries = json_loads(text, 0, &problem);
	if (!entries)
		return error_new(ERR_BAD_FORMAT,
				 "%s:%d:%d: not JSON (%s); have the build write it again", database,
				 problem.line, problem.column, problem.text);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i);
		if ((*found = names_file(member(entry, "file"), member(entry, "directory"), real)))
			return error_prefix(add_entry(entry, real, flags), "%s: ", database);
	}
	return NULL;
}

struct error *database_add_flags(const char *path, struct flags *flags)
{
	autofree char *real = realpath(path, NULL);
	if (!real)
		return NULL;
	autofree char *folder = xstrdup(real);
	bool found = false;
	for (char *slash; !found && (slash = strrchr(folder, '/'));) {
		*slash = 0;
		for (int i = 0; !found && i < 2; i++) {
			autofree char *database =
				xasprintf("%s%s/compile_commands.json", folder, i ? "/build" : "");
			TRY(search(database, real, flags, &found));
		}
	}
	return NULL;
}

struct error *call_gather_flags(const struct call *call, struct flags *flags)
{
	CLEANUP(words_free) struct words given = { 0 };
	const char *path = param_string(call, "path"), *folder = param_string(call, "folder");
	autofree char *copy = xstrdup(path);
	TRY(check_absolute(path));
	TRY(check_absolute(folder ? folder : "/"));
	param_strings(call, "flags", &given);
	if (!param_bool(call, "no_database"))
		TRY(database_add_flags(path, flags));
	return flags_add(flags, &given, folder ? folder : dirname(copy));
}
