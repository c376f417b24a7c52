/*
 * Command lines in gcc's style: the host compiler's, which preprocesses device code for nvcc, and
 * clang's when clang compiles CUDA itself.
 */
#include "base/file.h"
#include "compiler/flags.h"

struct cursor {
	struct flags *flags;
	const struct words *words;
	size_t at;
	struct flag_source source;
	flag_adder *add_for_nvcc; /* takes the translations of clang's flags; NULL for a host
				     compiler */
};

static const struct {
	const char *name;
	enum folder_kind kind;
} folder_options[] = {
	{ "-I", FOLDER_HOST },
	{ "-isystem", FOLDER_HOST_SYSTEM },
	{ "-iquote", FOLDER_QUOTED },
	{ "-idirafter", FOLDER_LAST },
};

/* clang-format off */
/*
 * Flags with no bearing on device code. Those in ignored_with_value take the next word as a value.
 */
static const char ignored_with_value[] =
	"-o -x -MF -MT -MQ -MJ -Xlinker -Xassembler -z -u -T -L -l --param -Xarch_host -Xcuda-fatbinary "
	"-Xoffload-linker -target";
static const char ignored[] =
	"-c -S -E -v -w -s -p -pg -g* -W* -M* -L* -l* -x* -pipe -pedantic* -rdynamic -shared* -static* -pie "
	"-no-pie -save-temps* --coverage --param=* -Q* -fdiagnostics-* -fcolor-diagnostics -fplugin* "
	"-fdump-* -fprofile-* -fmodule* -fdeps-* -fsyntax-only";
static const char ignored_of_clang[] =
	"--cuda-path* --cuda-include-ptx=* --no-cuda-* --cuda-noopt-device-debug --cuda-device-only "
	"--cuda-host-only --cuda-compile-host-device --cuda-feature=* --offload-* --no-offload-* "
	"--ptxas-path=* --target=* --driver-mode=* --gcc-toolchain=* --gcc-install-dir=* -resource-dir=* "
	"-stdlib=* -nocudalib -nogpulib -pthread -O* -m* -f*";

/* Flags that affect the macros that the host compiler defines. */
static const char for_macros[] = "-O* -f* -m* -std=* -ansi -pthread";

/* Flags that affect the layout of types, or which headers are found. */
static const char for_types[] =
	"-fshort-* -funsigned-* -fsigned-char -fno-signed-char -fpack-struct* -fchar8_t -fcuda-short-ptr "
	"-fsingle-precision-constant -m32 -mx32";
static const char for_headers[] = "--sysroot=/* --gcc-toolchain=/* -B/* -stdlib=* -nostdinc* -undef -trigraphs";

/* clang's flags for device code, and nvcc's for the same. */
static const char *const translations[][2] = {
	{ "-ffast-math -Ofast", "--use_fast_math" },
	{ "-fcuda-flush-denormals-to-zero -fgpu-flush-denormals-to-zero", "--ftz=true" },
	{ "-fno-cuda-flush-denormals-to-zero -fno-gpu-flush-denormals-to-zero", "--ftz=false" },
	{ "-ffp-contract=off", "--fmad=false" },
	{ "-ffp-contract=*", "--fmad=true" },
	{ "-gline-tables-only -gline-directives-only", "--generate-line-info" },
	{ "-fgpu-default-stream=per-thread", "--default-stream=per-thread" },
	{ "-std=c++11 -std=gnu++11", "--std=c++11" },
	{ "-std=c++14 -std=gnu++14", "--std=c++14" },
	{ "-std=c++17 -std=gnu++17 -std=c++1z -std=gnu++1z", "--std=c++17" },
	{ "-std=c++20 -std=gnu++20 -std=c++2a -std=gnu++2a", "--std=c++20" },
};
/* clang-format on */

/* If `word` is the option `name`, returns its value from the same word or the next. Else NULL. */
static const char *take_value(struct cursor *cursor, const char *word, const char *name)
{
	if (!starts_with(word, name))
		return NULL;
	word += strlen(name);
	if (*word)
		return word + (*word == '=' && name[1] == '-');
	return cursor->at + 1 < cursor->words->count ? cursor->words->items[++cursor->at] : NULL;
}

static struct error *add_words(struct cursor cursor);

static struct error *add_nested(const struct cursor *outer, const struct words *words,
				struct flag_source source)
{
	return add_words((struct cursor){ outer->flags, words, 0, source, outer->add_for_nvcc });
}

static struct error *add_file(const struct cursor *cursor, const char *name)
{
	CLEANUP(words_free) struct words more = { 0 };
	struct flag_source source = cursor->source;
	autofree char *text = NULL;
	TRY(flags_read_file(name, &source, &text));
	words_split(&more, text);
	return error_prefix(add_nested(cursor, &more, source), "%s: ", name);
}

static struct error *add_for_preprocessor(const struct cursor *cursor, const char *list)
{
	CLEANUP(words_free) struct words more = { 0 };
	autofree char *copy = xstrdup(list);
	/* After -Wp, the flags -MD and -MMD take the name of a file, as -MF does. */
	for (char *rest = copy, *word; (word = strsep(&rest, ","));)
		words_add(&more, "%s", flag_is_among(word, "-MD -MMD") ? "-MF" : word);
	return add_nested(cursor, &more, cursor->source);
}

static struct error *add_translated(const struct cursor *cursor, const char *flag,
				    const char *value)
{
	CLEANUP(words_free) struct words words = { 0 };
	words_add(&words, "%s%s", flag, value);
	return cursor->add_for_nvcc(cursor->flags, &words, cursor->source);
}

static struct error *add_of_clang(struct cursor *cursor, const char *word)
{
	const char *value;
	for (size_t i = 0; i < ARRAY_SIZE(translations); i++)
		if (flag_is_among(word, translations[i][0]))
			return add_translated(cursor, translations[i][1], "");
	if ((value = take_value(cursor, word, "--cuda-gpu-arch")) ||
	    (value = take_value(cursor, word, "--offload-arch"))) {
		for (; (value = strstr(value, "sm_")); value++)
			words_add(&cursor->flags->targets, "arch=%.*s,code=%.*s,compute_",
				  (int)strcspn(value, ","), value, (int)strcspn(value, ","), value);
		return NULL;
	}
	if ((value = take_value(cursor, word, "-Xcuda-ptxas")))
		return flags_add_for_ptxas(cursor->flags,
					   &(struct words){ (char *[]){ (char *)value, NULL }, 1 });
	/* The next word is a flag like any other. */
	if (flag_is_among(word, "-Xarch_device"))
		return NULL;
	if (flag_is_among(word, for_types) || flag_is_among(word, "-mllvm") ||
	    !(flag_is_among(word, ignored) || flag_is_among(word, ignored_of_clang)))
		return flag_refuse(word, "of clang has no equivalent in nvcc that cudalive knows");
	return NULL;
}

static struct error *add_of_host(struct cursor *cursor, const char *word)
{
	struct flags *flags = cursor->flags;
	bool is_deep = flag_is_among(word, for_types) || flag_is_among(word, for_headers);
	const char *root = is_deep ? NULL : take_value(cursor, word, "--sysroot");
	if (root) {
		autofree char *path = path_under(cursor->source.folder, root);
		words_add(&flags->host_options, "--sysroot=%s", path);
	} else if (flag_is_among(word, ignored)) {
		return NULL;
	} else if (is_deep || flag_is_among(word, for_macros)) {
		words_add(&flags->host_options, "%s", word);
	} else {
		return flag_refuse(word, "of the host compiler is not one that cudalive knows");
	}
	flags->needs_nvcc |= is_deep || root;
	return NULL;
}

static struct error *add_word(struct cursor *cursor, const char *word)
{
	struct flags *flags = cursor->flags;
	const char *value, *folder = cursor->source.folder;
	if (*word == '@')
		return add_file(cursor, word + 1);
	if (starts_with(word, "-Wp,"))
		return add_for_preprocessor(cursor, word + strlen("-Wp,"));
	if ((value = take_value(cursor, word, "-D")) || (value = take_value(cursor, word, "-U")))
		return flags_add_macro(cursor->add_for_nvcc ? &flags->macros : &flags->host_macros,
				       word[1] == 'D', value);
	if (!starts_with(word, "-include-") && ((value = take_value(cursor, word, "-include")) ||
						(flag_is_among(word, "--include --include=*") &&
						 (value = take_value(cursor, word, "--include")))))
		return flags_add_included(flags, value, folder);
	for (size_t i = 0; i < ARRAY_SIZE(folder_options); i++) {
		if ((value = take_value(cursor, word, folder_options[i].name))) {
			flags_add_folder(flags, folder_options[i].kind, value, folder);
			return NULL;
		}
	}
	cursor->at += flag_is_among(word, ignored_with_value);
	if (flag_is_among(word, ignored_with_value) || flag_is_among(word, "-- -Xpreprocessor") ||
	    (cursor->add_for_nvcc && flag_is_input(word, cursor->source)))
		return NULL;
	return cursor->add_for_nvcc ? add_of_clang(cursor, word) : add_of_host(cursor, word);
}

static struct error *add_words(struct cursor cursor)
{
	TRY(flags_count(cursor.flags, cursor.words->count));
	for (; cursor.at < cursor.words->count; cursor.at++)
		TRY(add_word(&cursor, cursor.words->items[cursor.at]));
	return NULL;
}

struct error *flags_add_for_host(struct flags *flags, const struct words *given,
				 struct flag_source source)
{
	return add_words((struct cursor){ flags, given, 0, source });
}

struct error *flags_add_for_clang(struct flags *flags, const struct words *given,
				  struct flag_source source, flag_adder *add_for_nvcc)
{
	struct cursor cursor = { flags, given, 0, source, add_for_nvcc };
	/* clang enables relaxed constexpr and extended lambdas by default. */
	TRY(add_translated(&cursor, "--expt-relaxed-constexpr", ""));
	TRY(add_translated(&cursor, "--extended-lambda", ""));
	return add_words(cursor);
}
