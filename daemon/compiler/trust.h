/* Files that cudalive finds by itself, and that can choose a program to run. */
#pragma once

#include "base/error.h"

/*
 * Reads the file as text. *distrust says why the file must not be obeyed, and is set even when
 * reading fails. *distrust stays NULL if the file, and each link on its path, belongs to this user,
 * to root, or to the user who has become root with sudo.
 */
struct error *found_file_read(const char *path, size_t limit, char **ret, struct error **distrust);
