#include "compiler/command.h"

#include <ctype.h>

static bool is_assignment(const char *word)
{
	size_t length =
		strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
	return length && word[length] == '=';
}

static enum compiler compiler_named(const char *word)
{
	const char *name = basename(word);
	if (*word == '-' || is_assignment(word))
		return COMPILER_OTHER;
	if (flag_is_among(name, "nvcc nvcc-* nvcc_wrapper"))
		return COMPILER_NVCC;
	return flag_is_among(name, "clang clang-1* clang-2* clang++*") || strstr(name, "-clang++")
		       ? COMPILER_CLANG
		       : COMPILER_OTHER;
}

/*
 * Returns the index of the word after the compiler's name, or else of the first word that looks
 * like a flag.
 */
static size_t find_flags(const struct words *line, enum compiler *compiler)
{
	size_t first = line->count;
	for (size_t i = 0; i < line->count; i++) {
		const char *word = line->items[i];
		/*
		 * A word is not the compiler if it is the value of a flag such as -ccbin, or the
		 * folder of cd.
		 */
		bool may_run = !i || !flag_is_among(line->items[i - 1],
						    "cd -ccbin --compiler-bindir -I -isystem -o");
		if (may_run && (*compiler = compiler_named(word)))
			return i + 1;
		if (i && (*word == '-' || *word == '@'))
			first = MIN(first, i);
	}
	/* cc, c++ and mpicxx may be clang, which only its flags tell. */
	for (size_t i = first; i < line->count; i++)
		if (flag_is_among(line->items[i], "--cuda-gpu-arch* --offload-arch* -xcuda") ||
		    (!strcmp(line->items[i], "cuda") && !strcmp(line->items[i - 1], "-x")))
			*compiler = COMPILER_CLANG;
	return first;
}

struct compile_command command_parse(const struct words *line)
{
	struct compile_command command = { 0 };
	size_t first = find_flags(line, &command.compiler);
	command.is_sound = first < line->count;
	for (size_t i = 0; i < line->count; i++)
		command.is_sound &= !strstr(line->items[i], "\u00a0-");
	for (size_t i = 0; i < first; i++)
		if (is_assignment(line->items[i]))
			words_add(&command.environment, "%s", line->items[i]);
	/* Wrappers of nvcc take the host compiler's flags too. */
	if (command.compiler != COMPILER_CLANG)
		words_add(&command.flags, "--forward-unknown-to-host-compiler");
	for (size_t i = first;
	     i < line->count && !flag_is_among(line->items[i], "&& || | ; >* 1>* 2>* &>*"); i++)
		words_add(&command.flags, "%s", line->items[i]);
	return command;
}

void command_free(struct compile_command *command)
{
	words_free(&command->environment);
	words_free(&command->flags);
}

/* Returns an environment variable's value, or "", and sets *source for the flags in the value. */
static const char *look_up(const struct flag_sources *all, const char *name,
			   struct flag_source *source)
{
	const struct words *lists[] = { all->command ? &all->command->environment : NULL,
					all->environment };
	autofree char *start = xasprintf("%s=", name);
	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		*source = (struct flag_source){ list ? all->folder : all->command_folder, !list };
		for (size_t i = lists[list] ? lists[list]->count : 0; i--;)
			if (starts_with(lists[list]->items[i], start))
				return lists[list]->items[i] + strlen(start);
	}
	return "";
}

/* nvcc splits a variable of flags at the spaces outside double quotes, and leaves the quotes in. */
static struct error *add_variable(struct flags *flags, const struct flag_sources *all,
				  const char *name)
{
	CLEANUP(words_free) struct words words = { 0 };
	struct flag_source source;
	const char *text = look_up(all, name, &source);
	if (*text && strcmp(name, "NVCC_CCBIN") == 0)
		words_add(&words, "-ccbin=%s", text);
	for (bool splits = !words.count; splits && *(text += strspn(text, " \t\r\n"));) {
		int length = 0;
		for (bool quoted = false;
		     text[length] && (quoted || !isspace((uint8_t)text[length])); length++)
			quoted ^= text[length] == '"';
		words_add(&words, "%.*s", MAX(length, 1), text);
		text += MAX(length, 1);
	}
	return error_prefix(flags_add_for_nvcc(flags, &words, source), "%s: ", name);
}

static struct error *add_search_path(struct flags *flags, const struct flag_sources *all,
				     const char *name, enum folder_kind kind)
{
	struct flag_source source;
	autofree char *list = xstrdup(look_up(all, name, &source));
	for (char *cursor = *list ? list : NULL, *folder; (folder = strsep(&cursor, ":"));) {
		TRY(flags_count(flags, 1));
		flags_add_folder(flags, kind, *folder ? folder : ".", source.folder);
	}
	return NULL;
}

struct error *flags_add_all(struct flags *flags, const struct flag_sources *all)
{
	const struct compile_command *command = all->command;
	struct flag_source found = { all->command_folder, .found = true };
	bool is_clang = command && command->compiler == COMPILER_CLANG;
	TRY(add_variable(flags, all, "NVCC_CCBIN"));
	TRY(add_variable(flags, all, "NVCC_PREPEND_FLAGS"));
	if (command)
		TRY(error_prefix(is_clang ? flags_add_for_clang(flags, &command->flags, found,
								flags_add_for_nvcc)
					  : flags_add_for_nvcc(flags, &command->flags, found),
				 "%s, which --no-database leaves out: ", all->database));
	TRY(flags_add(flags, all->given, all->folder));
	TRY(add_variable(flags, all, "NVCC_APPEND_FLAGS"));
	TRY(add_search_path(flags, all, "CPATH", FOLDER_ENVIRONMENT));
	return add_search_path(flags, all, "CPLUS_INCLUDE_PATH", FOLDER_LAST);
}
