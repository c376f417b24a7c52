/* Private folders for the files that the toolkit's programs read and write. */
#pragma once

#include "base/error.h"

/* Makes a folder under TMPDIR, which scratch_remove() removes with the files in it. */
struct error *scratch_make(char **ret);
void scratch_remove(char **folder);

/* Writes a new file in a folder from scratch_make(). */
struct error *scratch_write(const char *path, const void *data, size_t size);

/* Fails if the folder's disk is full, which tools report as a fault of their input, or not at all.
 */
struct error *scratch_check_room(const char *folder);

/* Removes the folders that this user's killed daemons have left. */
void scratch_sweep(void);
