/* Running the programs of the user's CUDA toolkit. */
#pragma once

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

/* The first line of what a program that failed has said. */
struct error *tool_failure(const char *name, const struct tool_output *output)
	__attribute__((returns_nonnull));

/*
 * Runs a program that makes one file out of another, which is called `name`. If it succeeds, that
 * file stands in the place of its output.
 */
struct error *tool_convert(const char *program, const struct words *options, const char *name,
			   const struct bytes *input, struct tool_output *ret);

/* Likewise, from PTX. A .version that is too new for ptxas is lowered, which leaves ptxas to refuse
 * what it does not know. */
struct error *ptxas_run(const char *ptx, const struct words *options, struct tool_output *ret);
