#include "sass/toolkit.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/child.h"
#include "base/file.h"

enum { TOOL_TIMEOUT_MS = 300000, KILL_TIMEOUT_MS = 1000 };

void tool_output_free(struct tool_output *output)
{
	bytes_free(&output->out);
	bytes_free(&output->err);
}

static struct error *read_back(int fd, struct bytes *ret)
{
	lseek(fd, 0, SEEK_SET);
	return file_read_fd(fd, "a tool's output", SIZE_MAX, ret);
}

struct error *tool_files_open(const char *program, const struct bytes *input,
			      struct tool_files *ret)
{
	ret->in = memfd_create("input", MFD_CLOEXEC);
	ret->out = memfd_create("output", MFD_CLOEXEC);
	ret->err = memfd_create("errors", MFD_CLOEXEC);
	if (ret->in < 0 || ret->out < 0 || ret->err < 0 ||
	    (input && !write_all(ret->in, input->data, input->size)))
		return error_new(ERR_LIMIT, "cannot run %s: %s; raise cudalived's limits", program,
				 strerror(errno));
	return NULL;
}

void tool_files_close(struct tool_files *files)
{
	close_indirect(&files->in);
	close_indirect(&files->out);
	close_indirect(&files->err);
}

struct error *tool_files_read(const struct tool_files *files, int status, struct tool_output *ret)
{
	ret->succeeded = status == 0;
	ret->exited = WIFEXITED(status);
	TRY(read_back(files->out, &ret->out));
	return read_back(files->err, &ret->err);
}

struct error *tool_check_patience(const char *program, double started_ms)
{
	TRY(cancel_check());
	if (now_ms() < started_ms + TOOL_TIMEOUT_MS)
		return NULL;
	return error_new(ERR_TIMEOUT, "%s did not finish in %d s; try again with a smaller input",
			 program, TOOL_TIMEOUT_MS / 1000);
}

struct error *tool_await(const char *program, pid_t pid, double started_ms, int *status)
{
	while (!child_wait(pid, CANCEL_POLL_MS, status)) {
		struct error *err = tool_check_patience(program, started_ms);
		if (!err)
			continue;
		kill(-pid, SIGKILL);
		/*
		 * Wait for the killed program, so that it writes no more into a folder that is
		 * about to be removed.
		 */
		if (!child_wait(pid, KILL_TIMEOUT_MS, NULL))
			child_abandon(pid);
		return err;
	}
	return NULL;
}

struct error *tool_run(const char *const argv[], const struct bytes *input, const char *folder,
		       struct tool_output *ret)
{
	autofree char *program = NULL;
	autofree const char **command = NULL;
	size_t count = 0;
	TRY(cancel_check());
	if (*argv[0] == '/')
		program = xstrdup(argv[0]);
	else
		TRY(tool_find(argv[0], &program));
	/* Some tools only write into the folder that they run in. */
	for (size_t i = 0; folder && i < 4; i++)
		*APPEND(command, count) = (const char *[]){ "env", "-C", folder, "TMPDIR=." }[i];
	*APPEND(command, count) = program;
	while (*argv++)
		*APPEND(command, count) = *argv;

	CLEANUP(tool_files_close) struct tool_files files;
	pid_t pid;
	int status = -1;
	TRY(tool_files_open(program, input, &files));
	TRY(child_start(command, (int[]){ -1, files.out, files.err, files.in }, 4, &pid));
	TRY(tool_await(program, pid, now_ms(), &status));
	return tool_files_read(&files, status, ret);
}

struct error *tool_failure(const char *name, const struct tool_output *output)
{
	const char *said = output->err.size ? (char *)output->err.data : "no message";
	return error_new(ERR_NO_TOOL,
			 "%s failed (%.*s); check that the toolkit knows this architecture", name,
			 (int)strcspn(said, "\n"), said);
}

struct error *tool_convert(const char *program, const struct words *options, const char *name,
			   const struct bytes *input, struct tool_output *ret)
{
	CLEANUP(scratch_remove) char *scratch = NULL;
	CLEANUP(words_free) struct words command = { 0 };
	TRY(scratch_make(&scratch));
	autofree char *in = path_under(scratch, name);
	autofree char *out = path_under(scratch, "result");
	TRY(scratch_write(in, input->data, input->size));
	words_add(&command, "%s", program);
	words_add_all(&command, options);
	words_add(&command, "%s", name);
	words_add(&command, "--output-file=result");
	TRY(tool_run((const char *const *)command.items, NULL, scratch, ret));
	TRY(scratch_check_room(scratch));
	if (!ret->succeeded)
		return NULL;
	bytes_free(&ret->out);
	return file_read(out, SIZE_MAX, &ret->out);
}

/*
 * Returns the PTX with its .version lowered to that of ptxas. Returns NULL unless ptxas has said
 * something like: Unsupported .version 9.4; current version is '9.0'.
 */
static char *with_version_lowered(const char *ptx, const char *said)
{
	static const char given[] = "Unsupported .version ", known[] = "current version is '";
	const char *old = strstr(said, given), *new = old ? strstr(old, known) : NULL;
	if (!new)
		return NULL;
	old += strlen(given);
	new += strlen(known);
	size_t length = strcspn(old, ";");
	char *text = xstrdup(ptx);
	for (char *at = text; (at = strstr(at, ".version"));) {
		at += strlen(".version");
		at += strspn(at, " \t");
		if (strncmp(at, old, length) == 0 && strcspn(new, "'") <= length)
			memcpy(memset(at, ' ', length), new, strcspn(new, "'"));
	}
	return text;
}

static struct error *assemble(const char *ptx, const struct words *options, struct tool_output *ret)
{
	return tool_convert("ptxas", options, "code.ptx",
			    &(struct bytes){ (uint8_t *)ptx, strlen(ptx) }, ret);
}

struct error *ptxas_run(const char *ptx, const struct words *options, struct tool_output *ret)
{
	TRY(assemble(ptx, options, ret));
	autofree char *lowered =
		ret->succeeded ? NULL : with_version_lowered(ptx, (char *)ret->err.data);
	if (!lowered)
		return NULL;
	tool_output_free(ret);
	return assemble(lowered, options, ret);
}
