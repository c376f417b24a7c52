#include "compiler/flags.h"

#include <unistd.h>

#include "base/file.h"

enum role { DROP, FOLDER, SYSTEM_FOLDER, DEFINE, INCLUDE, ASSEMBLER, REGISTERS, MORE_FLAGS, KEEP };

/* The options that take a value. */
static const struct option {
	const char *brief, *full;
	enum role role;
} options[] = {
	{ "-I", "--include-path", FOLDER },
	{ "-isystem", "--system-include", SYSTEM_FOLDER },
	{ "-D", "--define-macro", DEFINE },
	{ "-include", "--pre-include", INCLUDE },
	{ "-Xptxas", "--ptxas-options", ASSEMBLER },
	{ "-maxrregcount", "--maxrregcount", REGISTERS },
	{ "-optf", "--options-file", MORE_FLAGS },
	{ "-U", "--undefine-macro", KEEP },
	{ "-std", "--std", KEEP },
	{ "-ccbin", "--compiler-bindir", KEEP },
	{ "-fmad", "--fmad", KEEP },
	{ "-ftz", "--ftz", KEEP },
	{ "-prec-div", "--prec-div", KEEP },
	{ "-prec-sqrt", "--prec-sqrt", KEEP },
	{ "-diag-suppress", "--diag-suppress", KEEP },
	{ "-o", "--output-file", DROP },
	{ "-x", "--x", DROP },
	{ "-arch", "--gpu-architecture", DROP },
	{ "-code", "--gpu-code", DROP },
	{ "-gencode", "--generate-code", DROP },
	{ "-rdc", "--relocatable-device-code", DROP },
	{ "-Xcompiler", "--compiler-options", DROP },
	{ "-Xcudafe", "--cudafe-options", DROP },
	{ "-Xfatbin", "--fatbin-options", DROP },
	{ "-Werror", "--Werror", DROP },
	{ "-t", "--threads", DROP },
	{ "-MF", "--dependency-output", DROP },
	{ "-MT", "--dependency-target-name", DROP },
};

static bool is_among(const char *word, const char *list)
{
	autofree char *spaced = xasprintf(" %s ", word);
	return strstr(list, spaced);
}

static bool is_dropped(const char *word)
{
	return is_among(word,
			" -c --compile -dc --device-c -cubin --cubin -ptx --ptx -fatbin -G -g "
			"--device-debug -MD -MMD -MP --generate-dependencies-with-compile -dlto ");
}

bool flag_is_for_host(const char *option)
{
	static const char *const starts[] = { "-O",
					      "-W",
					      "-fPI",
					      "-m64",
					      "--compiler-bindir",
					      "--expt-",
					      "--extended-lambda",
					      "-forward-unknown",
					      "-allow-unsupported" };
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(option, starts[i]))
			return true;
	return false;
}

/* nvcc runs its steps through a shell. */
static bool is_plain(const char *text)
{
	return !text[strspn(
		text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:")];
}

static struct error *keep(struct words *words, const char *name, const char *value)
{
	words_add(words, "%s%s%s", name, value ? "=" : "", value ? value : "");
	const char *word = words->items[words->count - 1];
	return is_plain(word) ? NULL
			      : error_new(ERR_INVALID_PARAMS,
					  "the flag '%s' has characters that nvcc would hand to a "
					  "shell; leave it out",
					  word);
}

static struct error *add_words(struct flags *flags, const struct words *given, const char *folder,
			       int depth);

static struct error *add_file(struct flags *flags, const char *path, const char *folder, int depth)
{
	enum { DEEPEST = 4, LARGEST = 1 << 20 };
	autofree char *text = NULL;
	CLEANUP(words_free) struct words more = { 0 };
	if (depth == DEEPEST)
		return error_new(ERR_INVALID_PARAMS, "the options file %s names itself; mend it",
				 path);
	TRY(file_read_text(path, LARGEST, &text));
	words_split(&more, text);
	return add_words(flags, &more, folder, depth + 1);
}

static struct error *add_value(struct flags *flags, const struct option *option, const char *value,
			       const char *folder, int depth)
{
	autofree char *path = path_under(folder, value);
	autofree char *list = xstrdup(value);
	int name = (int)strcspn(value, "=");
	switch (option->role) {
	case FOLDER:
	case SYSTEM_FOLDER:
		if (option->role == FOLDER)
			words_add(&flags->own_folders, "%s", path);
		words_add(&flags->folders, "%s", path);
		return NULL;
	case INCLUDE:
		append_text(&flags->preamble, "#include \"%s\"\n",
			    access(path, F_OK) ? value : path);
		return NULL;
	case DEFINE:
		if (is_plain(value))
			return keep(&flags->options, option->full, value);
		append_text(&flags->preamble, "#define %.*s %s\n", name, value,
			    value[name] ? value + name + 1 : "1");
		return NULL;
	case ASSEMBLER:
		for (char *cursor = list, *word; (word = strsep(&cursor, ", "));)
			if (*word)
				words_add(&flags->assembler, "%s", word);
		return NULL;
	case MORE_FLAGS:
		return add_file(flags, path, folder, depth);
	case DROP:
		return NULL;
	default:
		return keep(option->role == KEEP ? &flags->options : &flags->assembler,
			    option->full, value);
	}
}

/* Gives what follows the option's name in the word: nothing, or its value. NULL for another option.
 */
static const char *match(const char *word, const char *name)
{
	if (!starts_with(word, name))
		return NULL;
	const char *rest = word + strlen(name);
	if (!*rest || is_among(name, " -I -D -U -isystem "))
		return rest + (*rest == '=');
	return *rest == '=' ? rest + 1 : NULL;
}

static struct error *add_words(struct flags *flags, const struct words *given, const char *folder,
			       int depth)
{
	for (size_t i = 0; i < given->count; i++) {
		const char *word = given->items[i], *value = NULL;
		const struct option *option = options;
		while (option < options + ARRAY_SIZE(options) &&
		       !(value = match(word, option->brief)) &&
		       !(value = match(word, option->full)))
			option++;
		if (value && !*value && !(value = given->items[++i]))
			return error_new(ERR_INVALID_PARAMS, "the flag %s needs a value", word);
		if (value)
			TRY(add_value(flags, option, value, folder, depth));
		else if (!is_dropped(word))
			TRY(keep(&flags->options, word, NULL));
	}
	return NULL;
}

struct error *flags_add(struct flags *flags, const struct words *given, const char *folder)
{
	return add_words(flags, given, folder, 0);
}

void flags_free(struct flags *flags)
{
	words_free(&flags->folders);
	words_free(&flags->own_folders);
	words_free(&flags->options);
	words_free(&flags->assembler);
	free(flags->preamble);
}

char *flags_as_source(const struct flags *flags)
{
	char *text = xstrdup(flags->preamble ? flags->preamble : "");
	for (size_t i = 0; i < flags->options.count; i++) {
		const char *option = flags->options.items[i], *name = strchrnul(option, '=') + 1;
		if (starts_with(option, "--undefine-macro="))
			append_text(&text, "#undef %s\n", name);
		if (!starts_with(option, "--define-macro="))
			continue;
		int length = (int)strcspn(name, "=");
		append_text(&text, "#define %.*s %s\n", length, name,
			    name[length] ? name + length + 1 : "1");
	}
	return text;
}

struct error *flags_add_for_ptxas(struct flags *flags, const struct words *given)
{
	for (size_t i = 0; i < given->count; i++)
		if (!starts_with(given->items[i], "-arch="))
			words_add(&flags->assembler, "%s", given->items[i]);
	return NULL;
}
