/* nvcc's command line. The table has every option that nvcc --help lists in CUDA 13.0. */
#include <ctype.h>

#include "base/file.h"
#include "compiler/flags.h"

enum role {
	IGNORED, /* no bearing on device code, or the resident code decides it */
	REFUSED,
	FRONT,	 /* for NVRTC or nvcc */
	BOTH,	 /* for NVRTC or nvcc, and for ptxas */
	PTXAS,	 /* for ptxas alone */
	LENIENT, /* for nvcc; it changes nothing in a source that NVRTC is given and accepts */
	NVCC,	 /* NVRTC lacks the option, or compiles differently with it */
	NVCC_AND_PTXAS,
	FOR_CICC, /* a list of options for nvcc's own front end */
	DEFINE,
	UNDEFINE,
	FOLDER,
	SYSTEM_FOLDER,
	INCLUDE,
	FOR_HOST,
	FOR_PTXAS,
	MORE_FLAGS,
	DEBUG,
	STREAM,
	HOST_COMPILER,
	FORWARD,
	ARCH,
	CODE,
	TARGET,
};

enum form { SWITCH, VALUE, LIST };

/* clang-format off */
static const struct option {
	const char *names; /* the first is the one that NVRTC and ptxas know too */
	enum form form;
	enum role role;
} options[] = {
	{ "--define-macro -D", LIST, DEFINE },
	{ "--undefine-macro -U", LIST, UNDEFINE },
	{ "--include-path -I", LIST, FOLDER },
	{ "--system-include -isystem", LIST, SYSTEM_FOLDER },
	{ "--pre-include -include", LIST, INCLUDE },
	{ "--compiler-options -Xcompiler", LIST, FOR_HOST },
	{ "--ptxas-options -Xptxas", LIST, FOR_PTXAS },
	{ "--cudafe-options -Xcudafe --cicc-options -Xcicc", LIST, FOR_CICC },
	{ "--options-file -optf", LIST, MORE_FLAGS },
	{ "--optimize -O", VALUE, LENIENT },
	{ "--device-debug -G", SWITCH, DEBUG },
	{ "--default-stream -default-stream", VALUE, STREAM },
	{ "--compiler-bindir -ccbin", VALUE, HOST_COMPILER },
	{ "--forward-unknown-to-host-compiler -forward-unknown-to-host-compiler "
	  "--forward-unknown-opts -forward-unknown-opts", SWITCH, FORWARD },
	{ "--gpu-architecture -arch", VALUE, ARCH },
	{ "--gpu-code -code", VALUE, CODE },
	{ "--generate-code -gencode", VALUE, TARGET },

	{ "--std -std", VALUE, FRONT },
	{ "--use_fast_math -use_fast_math", SWITCH, FRONT },
	{ "--ftz -ftz", VALUE, FRONT },
	{ "--prec-div -prec-div", VALUE, FRONT },
	{ "--prec-sqrt -prec-sqrt", VALUE, FRONT },
	{ "--extra-device-vectorization -extra-device-vectorization", SWITCH, FRONT },
	{ "--generate-line-info -lineinfo", SWITCH, FRONT },
	{ "--jump-table-density -jtd", VALUE, FRONT },
	{ "--frandom-seed -frandom-seed", VALUE, FRONT },
	{ "--disable-warnings -w", SWITCH, FRONT },
	/* NVRTC's own, for sources that were written for it. */
	{ "--device-as-default-execution-space -default-device", SWITCH, FRONT },
	{ "--device-int128 -device-int128", SWITCH, FRONT },
	{ "--device-float128 -device-float128", SWITCH, FRONT },

	{ "--fmad -fmad", VALUE, BOTH },
	{ "--maxrregcount -maxrregcount", VALUE, BOTH },
	{ "--device-stack-protector -device-stack-protector", VALUE, PTXAS },

	{ "--expt-relaxed-constexpr -expt-relaxed-constexpr", SWITCH, LENIENT },
	{ "--extended-lambda -extended-lambda --expt-extended-lambda -expt-extended-lambda", SWITCH, LENIENT },
	{ "--allow-unsupported-compiler -allow-unsupported-compiler", SWITCH, LENIENT },
	{ "--ftemplate-depth -ftemplate-depth", VALUE, LENIENT },
	{ "--diag-suppress -diag-suppress", LIST, LENIENT },
	{ "--diag-warn -diag-warn", LIST, LENIENT },
	{ "--no-exceptions -noeh", SWITCH, LENIENT },
	{ "--static-global-template-stub -static-global-template-stub", VALUE, LENIENT },
	{ "--target-directory -target-dir", VALUE, LENIENT },
	{ "--restrict -restrict", SWITCH, NVCC },
	{ "--Ofast-compile -Ofc", VALUE, NVCC_AND_PTXAS },
	{ "--keep-device-functions -keep-device-functions", SWITCH, NVCC },
	{ "--no-host-device-initializer-list -nohdinitlist", SWITCH, NVCC },
	{ "--no-host-device-move-forward -nohdmoveforward", SWITCH, NVCC },

	{ "--extensible-whole-program -ewp --compile-as-tools-patch -astoolspatch --optix-ir -optix-ir "
	  "--dont-use-profile -noprof --fdevice-syntax-only -fdevice-syntax-only --dryrun -dryrun "
	  "--clean-targets -clean --list-gpu-code -code-ls --list-gpu-arch -arch-ls --help -h --version -V",
	  SWITCH, REFUSED },
	{ "--sanitize -sanitize --libdevice-directory -ldir --qpp-config -qpp-config", VALUE, REFUSED },

	/* What to make, and where. */
	{ "--cuda -cuda --cubin -cubin --fatbin -fatbin --ptx -ptx --ltoir -ltoir --preprocess -E "
	  "--compile -c --device-c -dc --device-w -dw --device-link -dlink --link -link --lib -lib "
	  "--run -run --objdir-as-tempdir -objtemp --keep -keep --save-temps -save-temps "
	  "--generate-dependencies -M --generate-nonsystem-dependencies -MM "
	  "--generate-dependencies-with-compile -MD --generate-nonsystem-dependencies-with-compile -MMD "
	  "--generate-dependency-targets -MP --source-in-ptx -src-in-ptx", SWITCH, IGNORED },
	{ "--output-file -o --output-directory -odir --keep-dir -keep-dir --dependency-output -MF "
	  "--dependency-target-name -MT --x -x --entries -e --relocatable-device-code -rdc --dopt -dopt "
	  "--run-args -run-args --machine -m", VALUE, IGNORED },
	/* The host's code, linking and packing. */
	{ "--debug -g --profile -pg --m64 -m64 --shared -shared --no-align-double --no-device-link -nodlink "
	  "--dlink-time-opt -dlto --lto -lto --gen-opt-lto -gen-opt-lto --no-compress -no-compress "
	  "--augment-host-linker-script -aug-hls --relocatable-link -r --relocatable-ptx -reloc-ptx "
	  "--forward-unknown-to-host-linker -forward-unknown-to-host-linker --use-local-env -use-local-env "
	  "--force-cl-env-setup -force-cl-env-setup", SWITCH, IGNORED },
	{ "--library -l --library-path -L --archiver-binary -arbin --cudart -cudart --cudadevrt -cudadevrt "
	  "--linker-options -Xlinker --archive-options -Xarchive --nvlink-options -Xnvlink "
	  "--fatbin-options -Xfatbin --host-linker-script -hls --compress-mode -compress-mode "
	  "--device-entity-has-hidden-visibility -device-entity-has-hidden-visibility "
	  "--input-drive-prefix -idp --dependency-drive-prefix -ddp --drive-prefix -dp", VALUE, IGNORED },
	/* Messages, and the compiler's own speed. */
	{ "--verbose -v --resource-usage -res-usage --jobserver -jobserver --Wreorder -Wreorder "
	  "--Wdefault-stream-launch -Wdefault-stream-launch --Wmissing-launch-bounds -Wmissing-launch-bounds "
	  "--Wext-lambda-captures-this -Wext-lambda-captures-this --Wno-deprecated-declarations "
	  "-Wno-deprecated-declarations --Wno-deprecated-gpu-targets -Wno-deprecated-gpu-targets "
	  "--display-error-number -err-no --no-display-error-number -no-err-no", SWITCH, IGNORED },
	{ "--Werror -Werror --diag-error -diag-error --brief-diagnostics -brief-diag --time -time "
	  "--optimization-info -opt-info --ftemplate-backtrace-limit -ftemplate-backtrace-limit "
	  "--fdevice-time-trace -fdevice-time-trace --threads -t --split-compile -split-compile "
	  "--split-compile-extended -split-compile-extended", VALUE, IGNORED },
};
/* clang-format on */

struct reader {
	struct flags *flags;
	/* Collected and parsed last, since an option and its value may come in separate flags. */
	struct words host, ptxas;
	char *unknown; /* the first flag that only a host compiler could know */
};

/* One flag of the command line. */
struct flag {
	const struct option *option;
	const char *word, *value;
	char name[64]; /* the option's first name */
	struct flag_source source;
};

static void reader_free(struct reader *reader)
{
	words_free(&reader->host);
	words_free(&reader->ptxas);
	free(reader->unknown);
}

static const struct option *find_option(const char *word, size_t length)
{
	autofree char *name = xstrndup(word, length);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (flag_is_among(name, options[i].names))
			return &options[i];
	return NULL;
}

/* Sets the flag's option, and its value if that is in the same word. */
static void identify(struct flag *flag)
{
	const char *word = flag->word;
	size_t length = strcspn(word, "=");
	flag->option = find_option(word, length);
	if (flag->option && word[length] && flag->option->form == SWITCH)
		flag->option = NULL;
	if (flag->option) {
		flag->value = word[length] ? word + length + 1 : NULL;
	} else if (flag_is_among(word, "-I* -D* -U* -l* -L* -isystem*") ||
		   (flag_is_among(word, "-O* -t*") && isdigit((uint8_t)word[2]))) {
		length = starts_with(word, "-isystem") ? strlen("-isystem") : 2;
		flag->option = find_option(word, length);
		flag->value = word + length;
	}
	if (flag->option)
		memcpy(flag->name, flag->option->names, strcspn(flag->option->names, " "));
}

/*
 * Splits text at separators. A backslash escapes the next character. Double quotes protect
 * separators, and stay only with `keeps_quotes`.
 */
static void split(const char *text, const char *separators, bool keeps_quotes, struct words *ret)
{
	autofree char *item = xstrdup(text);
	while (*(text += strspn(text, separators))) {
		int length = 0;
		for (bool quoted = false; *text && (quoted || !strchr(separators, *text)); text++) {
			quoted ^= *text == '"';
			if (*text == '\\' && text[1])
				item[length++] = *++text;
			else if (*text != '"' || keeps_quotes)
				item[length++] = *text;
		}
		words_add(ret, "%.*s", length, item);
	}
}

static char *without_quotes(char *text, bool keeps_escaped)
{
	char *out = text;
	for (const char *at = text; *at; at++) {
		if (keeps_escaped && *at == '\\' && at[1])
			*out++ = *at++;
		else if (*at == '"')
			continue;
		*out++ = *at;
	}
	*out = 0;
	return text;
}

/* Whether the shell that nvcc runs would expand part of the text. */
static bool would_expand(const char *text)
{
	for (const char *at = text; (at = strchr(at, '$')); at++)
		if (at[1] && (isalnum((uint8_t)at[1]) || strchr("_({@*#?$!-", at[1])))
			return true;
	return strchr(text, '`');
}

static struct error *add_words(struct reader *reader, const struct words *given,
			       struct flag_source source);

/* nvcc takes double quotes off an options file's words twice. An @FILE is read as gcc reads it. */
static struct error *add_file(struct reader *reader, const char *name, bool is_nvccs,
			      struct flag_source source)
{
	CLEANUP(words_free) struct words more = { 0 };
	autofree char *text = NULL;
	TRY(flags_read_file(name, &source, &text));
	if (is_nvccs)
		split(text, " \t\r\n", false, &more);
	else
		words_split(&more, text);
	for (size_t i = 0; is_nvccs && i < more.count; i++)
		without_quotes(more.items[i], true);
	return error_prefix(add_words(reader, &more, source), "%s: ", name);
}

static struct error *add_for_cicc(struct flags *flags, const struct flag *flag, const char *item)
{
	CLEANUP(words_free) struct words words = { 0 };
	words_split(&words, item);
	for (size_t i = 0; i < words.count; i++) {
		if (!flag_is_plain(words.items[i]) || strchr(words.items[i], ','))
			return flag_refuse_for_shell(flag->word);
		words_add(&flags->nvcc_options, "%s=%s",
			  strstr(flag->word, "cicc") ? "-Xcicc" : "-Xcudafe", words.items[i]);
		flags->needs_nvcc |=
			*words.items[i] == '-' &&
			!flag_is_among(words.items[i], "--diag_* --display_error_number");
	}
	return NULL;
}

static struct error *add_item(struct reader *reader, const struct flag *flag, char *item)
{
	struct flags *flags = reader->flags;
	enum role role = flag->option->role;
	if ((role == DEFINE &&
	     (would_expand(item) || strstr(item, "\\\\") || strstr(item, "\\\""))) ||
	    (role == FOR_HOST && would_expand(item)))
		return flag_refuse(flag->word, "has characters that nvcc's shell would change");
	switch (role) {
	case DEFINE:
	case UNDEFINE:
		return error_prefix(flags_add_macro(&flags->macros, role == DEFINE, item),
				    "%s: ", flag->word);
	case FOLDER:
	case SYSTEM_FOLDER:
		flags_add_folder(flags, role == FOLDER ? FOLDER_OWN : FOLDER_SYSTEM,
				 without_quotes(item, false), flag->source.folder);
		return NULL;
	case INCLUDE:
		return flags_add_included(flags, without_quotes(item, false), flag->source.folder);
	case FOR_HOST:
	case FOR_PTXAS:
		words_split(role == FOR_HOST ? &reader->host : &reader->ptxas, item);
		return NULL;
	case FOR_CICC:
		return add_for_cicc(flags, flag, item);
	case MORE_FLAGS:
		return add_file(reader, without_quotes(item, false), true, flag->source);
	default:
		if (!flag_is_plain(item))
			return flag_refuse_for_shell(flag->word);
		words_add(&flags->nvcc_options, "%s=%s", flag->name, item);
		return NULL;
	}
}

static struct error *add_list(struct reader *reader, const struct flag *flag)
{
	CLEANUP(words_free) struct words items = { 0 };
	split(flag->value, ",", true, &items);
	TRY(flags_count(reader->flags, items.count > 1 ? items.count : 0));
	for (size_t i = 0; i < items.count; i++)
		TRY(add_item(reader, flag, items.items[i]));
	return NULL;
}

/* nvcc puts quotes around the compiler's folder, and none around its name. */
static struct error *set_host_compiler(struct flags *flags, const struct flag *flag)
{
	autofree char *value = without_quotes(xstrdup(flag->value), false);
	autofree char *path =
		strchr(value, '/') ? path_under(flag->source.folder, value) : xstrdup(value);
	if (strpbrk(path, "$`\\\"\n") || !flag_is_plain(basename(path)))
		return flag_refuse_for_shell(flag->word);
	free(flags->host_compiler);
	flags->host_compiler = TAKE(path);
	return NULL;
}

static void set_text(char **text, const char *value)
{
	free(*text);
	*text = xstrdup(value);
}

static struct error *add_flag(struct reader *reader, const struct flag *flag)
{
	struct flags *flags = reader->flags;
	enum role role = flag->option->role;
	switch (role) {
	case REFUSED:
		return flag_refuse(flag->word, "asks for what cannot run as a replacement");
	case BOTH:
	case NVCC_AND_PTXAS:
		flags->needs_nvcc |= role == NVCC_AND_PTXAS;
		TRY(flags_set_option(&flags->options, flag->name, flag->value));
		return flags_set_option(&flags->assembler, flag->name, flag->value);
	case FRONT:
	case PTXAS:
		return flags_set_option(role == FRONT ? &flags->options : &flags->assembler,
					flag->name, flag->value);
	case NVCC:
	case LENIENT:
		flags->needs_nvcc |= role == NVCC;
		return flags_set_option(&flags->nvcc_options, flag->name, flag->value);
	case DEBUG:
		return flags_add_macro(&flags->host_macros, true, "__CUDACC_DEBUG__");
	case STREAM:
		return flags_add_macro(&flags->host_macros, strcmp(flag->value, "per-thread") == 0,
				       "CUDA_API_PER_THREAD_DEFAULT_STREAM");
	case HOST_COMPILER:
		return set_host_compiler(flags, flag);
	case ARCH:
	case CODE:
		set_text(role == ARCH ? &flags->arch : &flags->code, flag->value);
		return NULL;
	case TARGET:
		words_add(&flags->targets, "%s", flag->value);
		return NULL;
	default:
		flags->forwards_unknown |= role == FORWARD;
		return NULL;
	}
}

static struct error *add_unknown(struct reader *reader, const char *word)
{
	if (*word != '-')
		return flag_refuse(word, "is not a flag, nor the value of one");
	if (!flag_is_plain(word))
		return flag_refuse_for_shell(word);
	words_add(&reader->host, "%s", word);
	if (!reader->unknown && !flag_is_among(word, "-W* -O* -fPI* -pthread"))
		reader->unknown = xstrdup(word);
	return NULL;
}

static struct error *add_words(struct reader *reader, const struct words *given,
			       struct flag_source source)
{
	TRY(flags_count(reader->flags, given->count));
	for (size_t i = 0; i < given->count; i++) {
		struct flag flag = { .word = given->items[i], .source = source };
		identify(&flag);
		if (flag.option && flag.option->form != SWITCH && !flag.value &&
		    !(flag.value = given->items[++i]))
			return error_new(ERR_INVALID_PARAMS, "the flag %s needs a value",
					 flag.word);
		if (flag.option)
			TRY(flag.option->form == LIST ? add_list(reader, &flag)
						      : add_flag(reader, &flag));
		else if (*flag.word == '@')
			TRY(add_file(reader, flag.word + 1, false, source));
		else if (!flag_is_input(flag.word, source))
			TRY(add_unknown(reader, flag.word));
	}
	return NULL;
}

struct error *flags_add_for_nvcc(struct flags *flags, const struct words *given,
				 struct flag_source source)
{
	CLEANUP(reader_free) struct reader reader = { flags };
	TRY(add_words(&reader, given, source));
	if (reader.unknown && !flags->forwards_unknown)
		return flag_refuse(reader.unknown, "is not one of nvcc's that cudalive knows");
	TRY(flags_add_for_host(flags, &reader.host, source));
	return flags_add_for_ptxas(flags, &reader.ptxas);
}

struct error *flags_add(struct flags *flags, const struct words *given, const char *folder)
{
	return flags_add_for_nvcc(flags, given, (struct flag_source){ folder });
}
