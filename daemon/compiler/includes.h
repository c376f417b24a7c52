/* The files that a source reads. */
#pragma once

#include "base/words.h"

enum { LARGEST_INPUT = 64 << 20 };

/*
 * Lists the source, the files of -include, and all that they include from their own folders or from
 * `folders`, regardless of #if. A quoted include that does not exist yet is listed in its
 * includer's folder.
 */
void includes_list(const char *path, const struct words *included, const struct words *folders,
		   struct words *ret);

/* Returns one of `names` that occurs as a word in a file that includes_list() lists, or NULL. */
const char *includes_find_name(const char *path, const struct words *included,
			       const struct words *folders, const struct words *names);

/*
 * Rewrites the quoted includes of files in `folder` with full paths, so that a copy of the source
 * compiles in another folder.
 */
char *includes_pin(const char *text, const char *folder);
