#include "compiler/frontend.h"

#include <libgen.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "sass/toolkit.h"

struct error *compile_failure(const char *path, const char *said)
{
	enum { LONGEST = 16384 };
	autofree char *text = xstrndup(said, LONGEST);
	return error_new(ERR_COMPILE, "%s does not compile, so nothing was changed:\n%s", path,
			 trim(text));
}

/* The source under its own name, whatever file holds it. */
static char *with_preamble(const struct translation *translation)
{
	char *text = xasprintf("%s#line 1 \"",
			       translation->flags->preamble ? translation->flags->preamble : "");
	for (const char *at = translation->path; *at; at++)
		append_text(&text, strchr("\"\\\n?", *at) ? "\\%03o" : "%c", *at);
	append_text(&text, "\"\n%s\n", translation->text);
	return text;
}

static void list_folders(const struct translation *translation, struct words *ret)
{
	autofree char *path = xstrdup(translation->path);
	words_add(ret, "%s", dirname(path));
	words_add_all(ret, &translation->flags->folders);
}

/* The library of the toolkit whose ptxas is to read its PTX. */
static struct error *find_nvrtc(char **library, char **toolkit)
{
	autofree char *ptxas = NULL;
	TRY(tool_find("ptxas", &ptxas));
	autofree char *real = realpath(ptxas, NULL);
	*toolkit = xstrdup(dirname(dirname(real ? real : ptxas)));
	for (size_t i = 0; i < 2; i++) {
		autofree char *path = xasprintf("%s/%s/libnvrtc.so", *toolkit, i ? "lib" : "lib64");
		if (!*library && access(path, R_OK) == 0)
			*library = TAKE(path);
	}
	if (!*library)
		*library = xstrdup("libnvrtc.so");
	return NULL;
}

static struct error *run_nvrtc(const struct translation *translation, const struct bytes *source,
			       struct tool_output *output)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(words_free) struct words folders = { 0 };
	autofree char *program = NULL;
	autofree char *library = NULL;
	autofree char *toolkit = NULL;
	TRY(own_file_find("cudalive-nvrtc", &program));
	TRY(find_nvrtc(&library, &toolkit));
	words_add(&command, "%s", program);
	words_add(&command, "%s", library);
	words_add(&command, "%s", translation->path);
	words_add(&command, "--gpu-architecture=compute_%s", translation->arch);
	words_add(&command, "--relocatable-device-code=%s",
		  translation->separate ? "true" : "false");
	list_folders(translation, &folders);
	words_add(&folders, "%s/include", toolkit);
	words_add(&folders, "%s/include/cccl", toolkit);
	for (size_t i = 0; i < folders.count; i++)
		words_add(&command, "--include-path=%s", folders.items[i]);
	for (size_t i = 0; i < translation->flags->options.count; i++)
		if (!flag_is_for_host(translation->flags->options.items[i]))
			words_add(&command, "%s", translation->flags->options.items[i]);
	return tool_run((const char *const *)command.items, source, NULL, output);
}

/* nvcc hands its arguments to a shell. So it gets a copy of the source, and its folders in CPATH.
 */
static struct error *run_nvcc(const struct translation *translation, const struct bytes *source,
			      struct tool_output *output)
{
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(words_free) struct words folders = { 0 };
	CLEANUP(scratch_remove) char *scratch = NULL;
	autofree char *nvcc = NULL;
	autofree char *search = NULL;
	TRY(tool_find("nvcc", &nvcc));
	TRY(scratch_make(&scratch));
	autofree char *copy = xasprintf("%s/source.cu", scratch);
	autofree char *result = xasprintf("%s/source.ptx", scratch);
	TRY(file_replace(copy, source->data, source->size));
	list_folders(translation, &folders);
	for (size_t i = 0; i < folders.count; i++)
		append_text(&search, "%s:", folders.items[i]);
	words_add(&command, "/usr/bin/env");
	words_add(&command, "CPATH=%s%s", search, env_value("CPATH") ? env_value("CPATH") : ".");
	words_add(&command, "%s", nvcc);
	words_split(&command, "--ptx source.cu");
	words_add(&command, "--gpu-architecture=compute_%s", translation->arch);
	words_add(&command, "--relocatable-device-code=%s",
		  translation->separate ? "true" : "false");
	words_add_all(&command, &translation->flags->options);
	TRY(tool_run((const char *const *)command.items, NULL, scratch, output));
	if (!output->succeeded)
		return NULL;
	bytes_free(&output->out);
	return file_read(result, SIZE_MAX, &output->out);
}

struct error *frontend_run(const struct translation *translation, char **ptx, const char **compiler)
{
	CLEANUP(tool_output_free) struct tool_output quick = { 0 };
	CLEANUP(tool_output_free) struct tool_output full = { 0 };
	autofree char *text = with_preamble(translation);
	struct bytes source = { (uint8_t *)text, strlen(text) };
	TRY(run_nvrtc(translation, &source, &quick));
	*compiler = quick.succeeded ? "nvrtc" : "nvcc";
	struct error *err = quick.succeeded ? NULL : run_nvcc(translation, &source, &full);
	if (err && (err->code != ERR_NO_TOOL || !quick.err.size))
		return err;
	free(err);
	struct tool_output *last = full.err.data ? &full : &quick;
	if (!last->succeeded)
		return compile_failure(translation->path, (char *)last->err.data);
	*ptx = (char *)TAKE(last->out.data);
	return NULL;
}
