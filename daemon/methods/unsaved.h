/* The patches of an open file exist only in the daemon, which writes them out before it ends. */
#pragma once

#include "base/words.h"

/*
 * Exports each open file that has unsaved patches into the state folder, and adds the patch file's
 * path to `kept`. A file that another call has locked is skipped, and its path is added to `busy`.
 */
struct error *unsaved_keep_all(struct words *kept, struct words *busy);

/* Returns the folder for unsaved patches. The caller frees the path. */
char *unsaved_folder(void);
