/* Running NVRTC, in a process of its own. */
#pragma once

#include "sass/toolkit.h"

/*
 * Compiles the source, which goes by the name `path`, to PTX. The toolkit's headers are searched
 * after the folders that the options name.
 */
struct error *nvrtc_run(const char *path, const char *source, const struct words *options,
			struct tool_output *ret);

/* Loads the library, and gives its release. */
struct error *nvrtc_version(const char *library, struct tool_output *ret);
