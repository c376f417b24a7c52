/* Putting a function's linear listing into its cubin. */
#pragma once

#include "editor/revision.h"

/*
 * Writes the revision's code into `image`, its module as compiled. revision_read() must have run.
 * Inserted lines are placed inline. If the code cannot shift, they stay out of line, at the
 * function's end, and *detours gives the reason.
 */
struct error *flatten_into(struct revision *revision, const struct patch_list *patches,
			   struct bytes *image, const char **detours);
