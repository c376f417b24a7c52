/*
 * The outputs of a toolkit program, kept on disk and shared by the user's daemons. nvdisasm needs
 * about half a second to start, and most commands show it code that it has seen before.
 */
#pragma once

#include "sass/toolkit.h"

/* A run of a program whose output depends on its arguments and its input alone. */
struct tool_call {
	const char *const *argv;
	struct bytes input;
	/*
	 * A failure is cached only if the program exited by itself, with this text in its errors.
	 */
	const char *lasting_failure;
	const char *sentinel; /* if set, the program may stand by: see standby_run() */
};

/*
 * Returns the cached output, or runs the program. Trouble with the cache is no error, and only
 * makes the program run.
 */
struct error *tool_run_cached(const struct tool_call *call, struct tool_output *ret);
