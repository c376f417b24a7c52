/* Finding the parts of the CUDA toolkit, which may be installed whole or as pip wheels. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/words.h"

/*
 * Adds the wheels of the process's Python to the places that are searched, if the process is this
 * user's: another user must not choose a program that the daemon runs.
 */
void tools_note_process(pid_t pid);

/* Gives the program's absolute path. The error says how to get it. */
struct error *tool_find(const char *name, char **ret);

/* Gives the absolute path of NVRTC's library. The error says how to get it. */
struct error *nvrtc_find(char **ret);

/* Adds the folders of the toolkit's headers that go with an NVRTC library. */
void nvrtc_list_headers(const char *library, struct words *ret);
