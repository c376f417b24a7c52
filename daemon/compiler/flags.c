#include "compiler/flags.h"

#include <ctype.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/trust.h"

void flags_free(struct flags *flags)
{
	struct words *const lists[] = { &flags->folders,      &flags->own_folders,
					&flags->host_macros,  &flags->macros,
					&flags->included,     &flags->options,
					&flags->nvcc_options, &flags->host_options,
					&flags->assembler,    &flags->targets };
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		words_free(lists[i]);
	for (size_t i = 0; i < FOLDER_KINDS; i++)
		words_free(&flags->search[i]);
	free(flags->arch);
	free(flags->code);
	free(flags->host_compiler);
	free(flags->preamble);
}

bool flag_is_plain(const char *text)
{
	return !text[strspn(
		text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%")];
}

bool flag_is_among(const char *word, const char *names)
{
	for (size_t length; (length = strcspn(names, " "));
	     names += length + (names[length] == ' ')) {
		bool is_start = names[length - 1] == '*';
		if (strncmp(word, names, length - is_start) == 0 && (is_start || !word[length]))
			return true;
	}
	return false;
}

bool flag_is_input(const char *word, struct flag_source source)
{
	const char *suffix = strrchr(word, '.');
	autofree char *path = path_under(source.folder, word);
	return source.found && *word != '-' &&
	       ((suffix && flag_is_among(suffix, ".cu .c .cc .cpp .cxx .o .a .so")) ||
		!access(path, F_OK));
}

struct error *flag_refuse(const char *word, const char *reason)
{
	return error_new(
		ERR_INVALID_PARAMS,
		"the flag '%.200s' %s; leave it out, or give the file that your build makes", word,
		reason);
}

struct error *flag_refuse_for_shell(const char *word)
{
	return flag_refuse(word, "has characters that nvcc would hand to a shell");
}

struct error *flags_count(struct flags *flags, size_t count)
{
	enum { MOST = 10000 };
	flags->count += count;
	return flags->count <= MOST
		       ? NULL
		       : error_new(ERR_LIMIT, "there are more than %d flags; give fewer", MOST);
}

struct error *flags_read_file(const char *name, struct flag_source *source, char **ret)
{
	enum { DEEPEST = 8, LARGEST = 1 << 20 };
	autofree char *path = path_under(source->folder, name);
	if (++source->depth > DEEPEST)
		return error_new(ERR_INVALID_PARAMS, "the options file %s names itself; mend it",
				 path);
	if (!source->found)
		return file_read_text(path, LARGEST, ret);
	autofree struct error *distrust = NULL;
	TRY(found_file_read(path, LARGEST, ret, &distrust));
	return TAKE(distrust);
}

/* The length of the name of an option, or of a macro. */
static size_t name_length(const char *text)
{
	return strcspn(text, "=(");
}

static void put_last(struct words *words, const char *word)
{
	size_t length = name_length(word), kept = 0;
	for (size_t i = 0; i < words->count; i++) {
		if (strncmp(words->items[i], word, length) == 0 &&
		    name_length(words->items[i]) == length)
			free(words->items[i]);
		else
			words->items[kept++] = words->items[i];
	}
	words->count = kept;
	words_add(words, "%s", word);
}

struct error *flags_set_option(struct words *options, const char *name, const char *value)
{
	autofree char *word = xasprintf("%s%s%s", name, value ? "=" : "", value ? value : "");
	if (!flag_is_plain(word))
		return flag_refuse_for_shell(word);
	put_last(options, word);
	return NULL;
}

struct error *flags_add_macro(struct words *macros, bool defines, const char *text)
{
	size_t length = 0;
	while (isalnum((uint8_t)text[length]) || text[length] == '_' || text[length] == '$' ||
	       (uint8_t)text[length] > '~')
		length++;
	autofree char *flag = xasprintf("-%c%s", defines ? 'D' : 'U', text);
	if (!length || isdigit((uint8_t)*text) ||
	    (text[length] && (!defines || !strchr("=(", text[length]))))
		return flag_refuse(
			flag,
			"names no macro (nvcc splits at each comma, unless it is written \\,)");
	if (strpbrk(text, "\r\n") || text[strlen(text) - 1] == '\\')
		return flag_refuse(flag, "has a line break or ends with a backslash");
	autofree char *macro = xasprintf("%s%s", text, defines && !strchr(text, '=') ? "=1" : "");
	put_last(macros, macro);
	return NULL;
}

void flags_list_macros(const struct flags *flags, struct words *ret)
{
	words_add_all(ret, &flags->host_macros);
	for (size_t i = 0; i < flags->macros.count; i++)
		put_last(ret, flags->macros.items[i]);
}

void macro_append_line(char **text, const char *macro)
{
	const char *equals = strchr(macro, '=');
	if (equals)
		append_text(text, "#define %.*s %s\n", (int)(equals - macro), macro, equals + 1);
	else
		append_text(text, "#undef %s\n", macro);
}

char *flags_as_source(const struct flags *flags)
{
	CLEANUP(words_free) struct words macros = { 0 };
	char *text = xstrdup("");
	flags_list_macros(flags, &macros);
	for (size_t i = 0; i < macros.count; i++)
		macro_append_line(&text, macros.items[i]);
	for (size_t i = 0; i < flags->included.count; i++)
		append_text(&text, "#include \"%s\"\n", flags->included.items[i]);
	return text;
}

static void insert_word(struct words *words, size_t at, const char *word)
{
	words_add(words, "%s", word);
	char *added = words->items[words->count - 1];
	memmove(words->items + at + 1, words->items + at, (words->count - 1 - at) * sizeof added);
	words->items[at] = added;
}

void flags_add_folder(struct flags *flags, enum folder_kind kind, const char *name,
		      const char *folder)
{
	autofree char *path = path_under(folder, name);
	size_t place = 0;
	for (size_t i = 0; i <= kind; i++)
		place += flags->search[i].count;
	bool is_own = kind < FOLDER_HOST_SYSTEM;
	/* gcc searches a folder that is given both ways as a system folder. NVRTC has no such rule.
	 */
	for (size_t i = 0; i < FOLDER_KINDS; i++)
		flags->needs_nvcc |=
			is_own != (i < FOLDER_HOST_SYSTEM) && words_have(&flags->search[i], path);
	flags->needs_nvcc |= kind == FOLDER_QUOTED;
	words_add(&flags->search[kind], "%s", path);
	insert_word(&flags->folders, place, path);
	if (is_own)
		insert_word(&flags->own_folders, place, path);
}

struct error *flags_add_included(struct flags *flags, const char *name, const char *folder)
{
	autofree char *path = path_under(folder, name);
	const char *file = access(path, F_OK) ? name : path;
	if (strpbrk(file, "\"\r\n"))
		return error_new(ERR_INVALID_PARAMS,
				 "the flag -include names %s, whose path has a quote or a line "
				 "break; rename it",
				 file);
	words_add(&flags->included, "%s", file);
	return NULL;
}

struct error *flags_add_for_ptxas(struct flags *flags, const struct words *given)
{
	static const char resident[] = "-arch --gpu-name -m --machine",
			  refused[] =
				  "-o --output-file -optf --options-file -e --entry -ias "
				  "--input-as-string -h --help -V --version -version-ls "
				  "--list-version -ewp --extensible-whole-program -astoolspatch "
				  "--compile-as-tools-patch -sanitize --sanitize";
	for (size_t i = 0; i < given->count; i++) {
		const char *word = given->items[i];
		autofree char *name = xstrndup(word, strcspn(word, "="));
		if (flag_is_among(name, refused))
			return flag_refuse(word,
					   "of ptxas asks for what cannot run as a replacement");
		/* The resident code decides the architecture and the address size. */
		if (flag_is_among(name, resident))
			i += !strchr(word, '=');
		else if (!flag_is_among(word, "-c --compile-only -m64"))
			words_add(&flags->assembler, "%s", word);
	}
	return NULL;
}
