/*
 * Times a kernel with and without a patch, in alternating turns, so that drift affects both alike.
 */
#pragma once

#include "timer/timer.h"

/* The caller initialises `timer` (see timer.h), and sets `patch` and `rounds`. */
struct comparison {
	struct timer timer;
	uint32_t patch, rounds;
	uint32_t cover;	  /* a temporary patch that restores the old code; or 0 */
	bool is_redirect; /* the patch is a redirect, whose rule this comparison may pause */
	struct timer old; /* of a redirect's old kernel; not started if another kernel is timed */
	struct sample with, without; /* the time of every launch */
	struct sample differences;   /* of each round's two medians */
	/* The whole program's launches a second in each turn, with and without; or none. */
	struct sample paces[2];
};

/*
 * Runs the comparison, and leaves the patches as they were. Call this with the lock held. `kernel`
 * may be NULL.
 */
struct error *comparison_run(struct comparison *comparison, const char *kernel);
void comparison_free(struct comparison *comparison);
