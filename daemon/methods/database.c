/* The flags of a call that compiles: from compile_commands.json, the client and its environment. */
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/nvcc_environment.h"
#include "compiler/command.h"
#include "compiler/includes.h"
#include "compiler/trust.h"
#include "methods/handlers.h"

/* The entries that a database has for one source. */
struct lookup {
	const char *source; /* with its links resolved */
	char *database;
	json_t *entries;
};

static void lookup_free(struct lookup *lookup)
{
	free(lookup->database);
	json_decref(lookup->entries);
}

/* The entry's directory. A relative directory is relative to the database's folder. */
static char *folder_of_entry(const struct lookup *lookup, json_t *entry)
{
	autofree char *database = xstrdup(lookup->database);
	return path_under(dirname(database), text_of(entry, "directory"));
}

static bool lists_source(const struct lookup *lookup, json_t *entry)
{
	autofree char *folder = folder_of_entry(lookup, entry);
	autofree char *path = path_under(folder, text_of(entry, "file"));
	autofree char *resolved = realpath(path, NULL);
	return resolved && strcmp(resolved, lookup->source) == 0;
}

static struct error *add_entries(struct lookup *lookup, char *text)
{
	json_error_t problem;
	if (!text[strspn(text, " \t\r\n")])
		return NULL;
	autojson json_t *all = json_loads(text, 0, &problem);
	if (!all)
		return error_new(ERR_BAD_FORMAT,
				 "%s:%d:%d: not JSON (%s); have the build write it again",
				 lookup->database, problem.line, problem.column, problem.text);
	if (!json_is_array(all))
		return error_new(ERR_BAD_FORMAT,
				 "%s is not a list of commands; have the build write it again",
				 lookup->database);
	for (size_t i = 0; i < json_array_size(all); i++) {
		json_t *entry = json_array_get(all, i);
		if (!*text_of(entry, "file"))
			return error_new(
				ERR_BAD_FORMAT,
				"entry %zu of %s names no file; have the build write it again",
				i + 1, lookup->database);
		if (lists_source(lookup, entry))
			json_array_append(lookup->entries, entry);
	}
	return NULL;
}

/*
 * Another user's database is an error only if it lists the source, since ignoring it would then
 * lose flags.
 */
static struct error *search(struct lookup *lookup)
{
	enum { LARGEST = 256 << 20 };
	autofree char *text = NULL;
	autofree struct error *distrust = NULL;
	struct stat status;
	if (stat(lookup->database, &status))
		return NULL;
	autofree struct error *err = found_file_read(lookup->database, LARGEST, &text, &distrust);
	if (!err &&
	    (!distrust || strstr(text, strrchr(lookup->source, '/') + 1) || strstr(text, "\\u")))
		err = add_entries(lookup, text);
	const struct error *obstacle = !distrust			  ? err
				       : json_array_size(lookup->entries) ? distrust
									  : NULL;
	return obstacle ? error_new(obstacle->code,
				    "%s, or pass --no-database and the flags after --",
				    obstacle->message)
			: NULL;
}

static struct error *find_entries(struct lookup *lookup)
{
	autofree char *folder = xstrdup(lookup->source);
	for (char *slash; (slash = strrchr(folder, '/'));) {
		*slash = 0;
		for (int i = 0; i < 2; i++) {
			free(lookup->database);
			lookup->database =
				xasprintf("%s%s/compile_commands.json", folder, i ? "/build" : "");
			TRY(search(lookup));
			if (json_array_size(lookup->entries))
				return NULL;
		}
	}
	return NULL;
}

static struct error *read_command(const struct lookup *lookup, json_t *entry,
				  struct compile_command *ret)
{
	CLEANUP(words_free) struct words line = { 0 };
	json_t *arguments = json_object_get(entry, "arguments");
	while (json_is_string(json_array_get(arguments, line.count)))
		words_add(&line, "%s", json_string_value(json_array_get(arguments, line.count)));
	bool whole = line.count == json_array_size(arguments);
	if (!line.count)
		words_split(&line, text_of(entry, "command"));
	*ret = command_parse(&line);
	if (!whole || !ret->is_sound)
		return error_new(
			ERR_BAD_FORMAT,
			"%s lists %s without a valid compile command; have the build write it "
			"again, or pass --no-database",
			lookup->database, lookup->source);
	return NULL;
}

static struct error *add_entry(struct flags *flags, const struct lookup *lookup, json_t *entry,
			       struct flag_sources sources)
{
	CLEANUP(command_free) struct compile_command command = { 0 };
	autofree char *folder = folder_of_entry(lookup, entry);
	TRY(read_command(lookup, entry, &command));
	sources.command = &command;
	sources.command_folder = folder;
	sources.database = lookup->database;
	return flags_add_all(flags, &sources);
}

/*
 * Keeps only the CUDA compilations, if there are any. bear also records the steps that nvcc runs,
 * and a build may compile the file for the CPU too.
 */
static struct error *keep_cuda_entries(struct lookup *lookup)
{
	autojson json_t *kept = json_array();
	for (size_t i = 0; i < json_array_size(lookup->entries); i++) {
		CLEANUP(command_free) struct compile_command command = { 0 };
		json_t *entry = json_array_get(lookup->entries, i);
		TRY(read_command(lookup, entry, &command));
		if (command.compiler != COMPILER_OTHER && !words_have(&command.flags, "-E"))
			json_array_append(kept, entry);
	}
	if (json_array_size(kept)) {
		json_array_clear(lookup->entries);
		json_array_extend(lookup->entries, kept);
	}
	return NULL;
}

static void add_differences(const struct words *one, const struct words *other, struct words *names)
{
	for (size_t i = 0; i < one->count; i++)
		if (!words_have(other, one->items[i]))
			words_add(names, "%.*s", (int)strcspn(one->items[i], "=("), one->items[i]);
}

/* Nothing tells which of several commands has built the running code, so they must agree. */
static struct error *check_agreement(const struct lookup *lookup, const struct flags *first,
				     struct flag_sources sources)
{
	CLEANUP(words_free) struct words macros = { 0 };
	CLEANUP(words_free) struct words disputed = { 0 };
	flags_list_macros(first, &macros);
	for (size_t i = 1; i < json_array_size(lookup->entries); i++) {
		CLEANUP(flags_free) struct flags flags = { 0 };
		CLEANUP(words_free) struct words others = { 0 };
		TRY(add_entry(&flags, lookup, json_array_get(lookup->entries, i), sources));
		flags_list_macros(&flags, &others);
		add_differences(&macros, &others, &disputed);
		add_differences(&others, &macros, &disputed);
	}
	const char *name = includes_find_name(lookup->source, &first->included, &first->own_folders,
					      &disputed);
	if (!name)
		return NULL;
	return error_new(ERR_AMBIGUOUS,
			 "%s compiles %s in several ways, which differ in the macro %s; give the "
			 "program's -D%s=... or -U%s after --",
			 lookup->database, lookup->source, name, name, name);
}

struct error *param_flags(const struct call *call, struct flags *flags)
{
	CLEANUP(words_free) struct words given = { 0 };
	CLEANUP(words_free) struct words environment = { 0 };
	const char *path = param_string(call, "path"), *folder = param_string(call, "folder");
	autofree char *copy = xstrdup(path);
	TRY(check_absolute(path));
	TRY(check_absolute(folder ? folder : "/"));
	param_strings(call, "flags", &given);
	param_strings(call, "environment", &environment);
	if (!json_is_array(json_object_get(call->params, "environment")))
		nvcc_environment_list(&environment);
	struct flag_sources sources = { .given = &given,
					.environment = &environment,
					.folder = folder ? folder : dirname(copy) };
	autofree char *real = realpath(path, NULL);
	CLEANUP(lookup_free) struct lookup lookup = { real, .entries = json_array() };
	if (real && !param_bool(call, "no_database"))
		TRY(find_entries(&lookup));
	if (!json_array_size(lookup.entries))
		return flags_add_all(flags, &sources);
	TRY(keep_cuda_entries(&lookup));
	TRY(add_entry(flags, &lookup, json_array_get(lookup.entries, 0), sources));
	return check_agreement(&lookup, flags, sources);
}
