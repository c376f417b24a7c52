#include "compiler/frontend.h"

#include <libgen.h>

#include "base/file.h"
#include "base/nvcc_environment.h"
#include "compiler/architectures.h"
#include "compiler/conditions.h"
#include "compiler/includes.h"
#include "sass/nvrtc.h"

/* A translation, with what both compilers need of it. */
struct run {
	const struct translation *translation;
	const struct flags *flags;
	char *folder; /* the source's folder */
	char *preamble;
	struct words options, macros;
};

static void run_free(struct run *run)
{
	free(run->folder);
	free(run->preamble);
	words_free(&run->options);
	words_free(&run->macros);
}

struct error *compile_failure(const char *path, const char *said)
{
	enum { LONGEST = 16384 };
	autofree char *text = xstrndup(said, LONGEST);
	return error_new(ERR_COMPILE, "%s does not compile, so nothing was changed:\n%s", path,
			 trim(text));
}

static void run_prepare(struct run *run)
{
	const struct translation *translation = run->translation;
	const struct flags *flags = run->flags;
	struct architectures built =
		architectures_for(flags, translation->arch, translation->specific);
	const char *list = *translation->arch_list ? translation->arch_list : built.list;
	autofree char *path = xstrdup(translation->path);
	run->folder = xstrdup(dirname(path));
	words_add(&run->options, "--gpu-architecture=compute_%u%s", built.virtual_arch,
		  specificity_letter(translation->specific));
	words_add(&run->options, "--relocatable-device-code=%s",
		  translation->separate ? "true" : "false");
	words_add_all(&run->options, &flags->options);
	flags_list_macros(flags, &run->macros);
	/* Both compilers define __CUDA_ARCH_LIST__ after any -D, so the preamble redefines it. */
	run->preamble =
		list ? xasprintf("#undef __CUDA_ARCH_LIST__\n#define __CUDA_ARCH_LIST__ %s\n", list)
		     : xstrdup("");
	free(built.list);
	for (size_t i = 0; i < flags->included.count; i++)
		append_text(&run->preamble, "#include \"%s\"\n", flags->included.items[i]);
	append_text(&run->preamble, "%s#line 1 \"", flags->preamble ? flags->preamble : "");
	for (const char *at = translation->path; *at; at++)
		append_text(&run->preamble, strchr("\"\\\n?", *at) ? "\\%03o" : "%c", *at);
	append_text(&run->preamble, "\"\n");
}

static struct error *run_nvrtc(const struct run *run, struct tool_output *output)
{
	CLEANUP(words_free) struct words options = { 0 };
	autofree char *source = NULL;
	words_add_all(&options, &run->options);
	for (size_t i = 0; i < run->macros.count; i++) {
		const char *macro = run->macros.items[i];
		if (flag_is_plain(macro) && !strchr(macro, ','))
			words_add(&options, "--%sdefine-macro=%s", strchr(macro, '=') ? "" : "un",
				  macro);
		else
			macro_append_line(&source, macro);
	}
	for (size_t i = 0; i < run->flags->folders.count; i++)
		words_add(&options, "--include-path=%s", run->flags->folders.items[i]);
	words_add(&options, "--include-path=%s", run->folder);
	append_text(&source, "%s%s\n", run->preamble, run->translation->text);
	return nvrtc_run(run->translation->path, source, &options, output);
}

/* Appends a line to a response file of gcc's. */
static void append_argument(char **text, const char *option, const char *value)
{
	autofree char *escaped = xcalloc(2 * strlen(value) + 1, 1);
	for (char *out = escaped; *value; *out++ = *value++)
		if (strchr(" \t\r\n\f\v\\'\"", *value))
			*out++ = '\\';
	append_text(text, "%s%s\n", option, escaped);
}

static char *preprocessor_arguments(const struct run *run)
{
	static const char *const options[FOLDER_KINDS] = {
		[FOLDER_QUOTED] = "-iquote ",
		[FOLDER_HOST] = "-I",
		[FOLDER_OWN] = "-I",
		[FOLDER_ENVIRONMENT] = "-isystem ",
		[FOLDER_HOST_SYSTEM] = "-isystem ",
		[FOLDER_SYSTEM] = "-isystem ",
		[FOLDER_LAST] = "-isystem ",
	};
	const struct flags *flags = run->flags;
	char *text = NULL;
	for (size_t i = 0; i < flags->host_options.count; i++)
		append_argument(&text, "", flags->host_options.items[i]);
	for (size_t i = 0; i < run->macros.count; i++)
		append_argument(&text, strchr(run->macros.items[i], '=') ? "-D" : "-U",
				run->macros.items[i]);
	for (size_t kind = 0; kind < FOLDER_KINDS; kind++)
		for (size_t i = 0; i < flags->search[kind].count; i++)
			append_argument(&text, options[kind], flags->search[kind].items[i]);
	append_argument(&text, "-idirafter ", run->folder);
	return text;
}

static struct error *write_text(const char *folder, const char *name, const char *text)
{
	autofree char *path = path_under(folder, name);
	return scratch_write(path, text, strlen(text));
}

/*
 * nvcc hands its arguments to a shell. So it gets a copy of the source, and the macros and folders
 * go to its preprocessor in a file.
 */
static struct error *run_nvcc(const struct run *run, struct tool_output *output)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(scratch_remove) char *scratch = NULL;
	autofree char *nvcc = NULL;
	TRY(tool_find("nvcc", &nvcc));
	TRY(scratch_make(&scratch));
	autofree char *pinned = includes_pin(run->translation->text, run->folder);
	autofree char *source = xasprintf("%s%s\n", run->preamble, pinned);
	autofree char *arguments = preprocessor_arguments(run);
	TRY(write_text(scratch, "source.cu", source));
	TRY(write_text(scratch, "host.rsp", arguments));
	words_add(&command, "/usr/bin/env");
	nvcc_environment_clear(&command);
	words_add(&command, "%s", nvcc);
	words_split(&command, "--ptx source.cu --compiler-options=@host.rsp");
	words_add_all(&command, &run->options);
	words_add_all(&command, &run->flags->nvcc_options);
	if (run->flags->host_compiler)
		words_add(&command, "--compiler-bindir=%s", run->flags->host_compiler);
	TRY(tool_run((const char *const *)command.items, NULL, scratch, output));
	TRY(scratch_check_room(scratch));
	if (!output->succeeded)
		return NULL;
	autofree char *result = path_under(scratch, "source.ptx");
	bytes_free(&output->out);
	return file_read(result, SIZE_MAX, &output->out);
}

static struct error *take_ptx(const struct run *run, struct tool_output *output, char **ret)
{
	if (!output->succeeded)
		return compile_failure(run->translation->path, (char *)output->err.data);
	*ret = (char *)TAKE(output->out.data);
	return NULL;
}

static bool is_for_nvrtc_alone(const struct run *run)
{
	for (size_t i = 0; i < run->options.count; i++)
		if (flag_is_among(run->options.items[i], "--device-as-default-execution-space "
							 "--device-int128 --device-float128"))
			return true;
	return false;
}

/* Why NVRTC could compile other code than nvcc, or NULL. */
static char *doubt_about_nvrtc(const struct run *run)
{
	const struct translation *translation = run->translation;
	if (run->flags->needs_nvcc)
		return xstrdup("NVRTC cannot obey all of the flags");
	autofree char *macro =
		find_compiler_macro(translation->path, translation->text, run->flags);
	return macro ? xasprintf("an #if tests %s, on which NVRTC differs from nvcc", macro) : NULL;
}

struct error *frontend_run(const struct translation *translation, char **ptx, const char **compiler)
{
	CLEANUP(run_free) struct run run = { translation, translation->flags };
	CLEANUP(tool_output_free) struct tool_output quick = { 0 };
	CLEANUP(tool_output_free) struct tool_output full = { 0 };
	run_prepare(&run);
	bool alone = is_for_nvrtc_alone(&run);
	autofree char *doubt = alone ? NULL : doubt_about_nvrtc(&run);
	autofree struct error *no_nvrtc = doubt ? NULL : run_nvrtc(&run, &quick);
	if (no_nvrtc && (alone || no_nvrtc->code != ERR_NO_TOOL))
		return TAKE(no_nvrtc);
	/* nvcc's pointers to shared memory have 32 bits and NVRTC's 64, which gives other code. */
	bool is_final = quick.succeeded &&
			(translation->by_nvrtc || !strstr((char *)quick.out.data, ".shared"));
	autofree struct error *err = is_final || alone ? NULL : run_nvcc(&run, &full);
	bool by_nvrtc = alone || (quick.succeeded && !full.succeeded);
	*compiler = by_nvrtc ? "nvrtc" : "nvcc";
	if (by_nvrtc && (!err || err->code != ERR_CANCELLED))
		return take_ptx(&run, &quick, ptx);
	if (!err)
		return take_ptx(&run, &full, ptx);
	if (err->code != ERR_NO_TOOL)
		return TAKE(err);
	if (quick.err.size)
		return error_prefix(take_ptx(&run, &quick, ptx),
				    "without nvcc, which host code needs, ");
	const char *cause = no_nvrtc ? no_nvrtc->message : doubt;
	return error_prefix(TAKE(err), "%s; and ", cause ? cause : "NVRTC has crashed");
}
