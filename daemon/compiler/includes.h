/* The files that a source reads. */
#pragma once

#include "base/words.h"

enum { LARGEST_INPUT = 64 << 20 };

/*
 * Lists the file, those of -include, and what they include from beside themselves or from the
 * folders, whatever #if says. An include in quotes that is nowhere yet is listed beside its
 * includer.
 */
void includes_list(const char *path, const struct words *included, const struct words *folders,
		   struct words *ret);

/* Gives one of the names that is a word of one of those files, or NULL. */
const char *includes_find_name(const char *path, const struct words *included,
			       const struct words *folders, const struct words *names);

/* For a copy of a source in another folder: gives full paths to what it includes from beside
 * itself. */
char *includes_pin(const char *text, const char *folder);
