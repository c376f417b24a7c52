/* Timing a kernel with and without a patch, in turns, so that a drift affects both alike. */
#pragma once

#include "timer/timer.h"

/* Starts with its timer as that asks, and with the patch and the rounds. */
struct comparison {
	struct timer timer;
	uint32_t patch, rounds;
	uint32_t cover;	  /* the patch that puts the old code back, while there is one */
	bool is_redirect; /* the patch is one, and its rule is this comparison's to pause */
	struct timer old; /* of its old kernel; not started if another kernel is timed */
	struct sample with, without; /* every launch */
	struct sample differences;   /* of each round's two medians */
	/* The whole program's launches a second in each turn, with and without; or none. */
	struct sample paces[2];
};

/* Starts with the lock held, and leaves the patches as they were. `kernel` may be NULL. */
struct error *comparison_run(struct comparison *comparison, const char *kernel);
void comparison_free(struct comparison *comparison);
