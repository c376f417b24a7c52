#include "compiler/python_run.h"

#include <libgen.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/procfs.h"
#include "sass/toolkit.h"

/* Refuses another user's process, whose Python and libraries would run with the daemon's rights. */
static struct error *check_owner(pid_t pid)
{
	if (!proc_stat(pid, &(struct proc_stat){ 0 }))
		return error_new(ERR_EXITED, "process %d has ended; attach to a running one", pid);
	if (!proc_is_ours(pid))
		return error_new(
			ERR_PTRACE,
			"process %d belongs to another user, and compiling for it would run "
			"that user's Python; run cudaliv as that user",
			pid);
	return NULL;
}

/* Finds the folder that holds the process's triton package. */
static struct error *find_triton(pid_t pid, char **ret)
{
	static const char inside[] = "/triton/_C/libtriton.";
	proc_find_library(pid, "libtriton.", NULL, ret);
	char *end = *ret ? strstr(*ret, inside) : NULL;
	if (!end)
		return error_new(ERR_INCOMPATIBLE,
				 "process %d has not imported Triton, so a Python file cannot be "
				 "compiled for it; give the kernel's .ptx or .cubin",
				 pid);
	if (access(*ret, F_OK))
		return error_new(
			ERR_NO_TOOL,
			"the Triton of process %d, %s, has been removed or upgraded since; "
			"restart the program",
			pid, *ret);
	*end = 0;
	return NULL;
}

/*
 * For a program that embeds Python, uses the interpreter that belongs to
 * PREFIX/lib/pythonX.Y/site-packages.
 */
static struct error *find_python(pid_t pid, const char *packages, char **ret)
{
	autofree char *link = xasprintf("/proc/%d/exe", pid);
	autofree char *copy = xstrdup(packages);
	if ((*ret = realpath(link, NULL)) && starts_with(strrchr(*ret, '/'), "/python"))
		return NULL;
	free(*ret);
	const char *library = dirname(copy), *name = strrchr(library, '/');
	*ret = xasprintf("%s/../../bin%s", library, name ? name : "");
	if (name && starts_with(name, "/python") && !access(*ret, X_OK))
		return NULL;
	return error_new(ERR_NO_TOOL,
			 "process %d is not a Python that is still installed, and there is no %s "
			 "for its Triton; give the kernel's .ptx or .cubin",
			 pid, *ret);
}

/*
 * Passes on the variables that Python reads as it starts. The front end copies the others itself.
 */
static void add_environment(pid_t pid, struct words *command)
{
	static const char *const names[] = { "HOME", "LD_LIBRARY_PATH", "PYTHONHOME",
					     "PYTHONNOUSERSITE", "PYTHONUSERBASE" };
	words_split(command, "/usr/bin/env -i TMPDIR=. CUDA_VISIBLE_DEVICES=");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		autofree char *value = proc_environment(pid, names[i]);
		if (value)
			words_add(command, "%s=%s", names[i], value);
	}
}

static struct error *failure(const char *python, const struct tool_output *output)
{
	enum { SHOWN = 2000 };
	const struct bytes *said = &output->err;
	autofree char *end = xstrdup((char *)said->data + said->size - MIN(said->size, SHOWN));
	return error_new(ERR_COMPILE,
			 "Triton %s in %s; cudalive is made for Triton 3.6, and takes the "
			 "kernel's .ptx or .cubin from any version\n%s",
			 output->exited ? "failed" : "crashed", python, trim(end));
}

struct error *python_run(pid_t pid, const char *request, const char *folder, struct bytes *reply)
{
	autofree char *packages = NULL, *python = NULL, *script = NULL;
	autofree char *root = folder_of_cache();
	autofree char *cache = path_under(root, "triton");
	CLEANUP(words_free) struct words command = { 0 };
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	TRY(check_owner(pid));
	TRY(find_triton(pid, &packages));
	TRY(find_python(pid, packages, &python));
	TRY(own_file_find("daemon/triton/main.py", &script));
	TRY(folder_make_private(cache));
	add_environment(pid, &command);
	const char *const rest[] = { python, script, TOOL_INPUT, packages, cache };
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		words_add(&command, "%s", rest[i]);
	TRY(tool_run((const char *const *)command.items,
		     &(struct bytes){ (uint8_t *)request, strlen(request) }, folder, &output));
	TRY(scratch_check_room(folder));
	if (!output.succeeded)
		return failure(python, &output);
	*reply = (struct bytes){ TAKE(output.out.data), output.out.size };
	return NULL;
}
