/* Putting a function's linear listing into its cubin. */
#pragma once

#include "editor/revision.h"

/*
 * The revision has been read, and `image` is its module as compiled. Inserted lines go in line.
 * Where code cannot shift they stay detours, to the function's end, and *detours tells why.
 */
struct error *flatten_into(struct revision *revision, const struct patch_list *patches,
			   struct bytes *image, const char **detours);
