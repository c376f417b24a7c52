/* Running the programs of the user's CUDA toolkit. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "sass/locate.h"
#include "sass/scratch.h"

struct tool_output {
	struct bytes out, err;
	bool succeeded;
	bool exited; /* rather than being ended by a signal */
};

void tool_output_free(struct tool_output *output);

/* What the program is to open in order to read `input`. */
#define TOOL_INPUT "/proc/self/fd/3"

/*
 * argv[0] is the program's name or path. It runs in `folder`, which takes its temporary files too.
 * input and folder may be NULL. A cancelled request kills the program.
 */
struct error *tool_run(const char *const argv[], const struct bytes *input, const char *folder,
		       struct tool_output *ret);

/* The steps of tool_run(), for other ways to run a program. */
struct tool_files {
	int in, out, err;
};

/*
 * Opens the files for a program's input, output and errors. Call tool_files_close() even after an
 * error.
 */
struct error *tool_files_open(const char *program, const struct bytes *input,
			      struct tool_files *ret);
void tool_files_close(struct tool_files *files);

/* `status` is as from waitpid(). */
struct error *tool_files_read(const struct tool_files *files, int status, struct tool_output *ret);

/* Fails once the request is cancelled, or the program has run for too long. */
struct error *tool_check_patience(const char *program, double started_ms);

/* Waits for the program and reaps it. Kills the program if tool_check_patience() fails. */
struct error *tool_await(const char *program, pid_t pid, double started_ms, int *status);

/* Returns an error with the first line that the failed program wrote to stderr. */
struct error *tool_failure(const char *name, const struct tool_output *output)
	__attribute__((returns_nonnull));

/*
 * Runs a program that converts `input`, written to a file called `name`, into another file. If the
 * program succeeds, ret->out holds that other file in place of the standard output.
 */
struct error *tool_convert(const char *program, const struct words *options, const char *name,
			   const struct bytes *input, struct tool_output *ret);

/*
 * Runs ptxas on the PTX through tool_convert(). A .version that is too new for ptxas is lowered,
 * which leaves ptxas to refuse any feature that it does not know.
 */
struct error *ptxas_run(const char *ptx, const struct words *options, struct tool_output *ret);
