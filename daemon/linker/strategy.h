/* Makes the job for one replacement: tries a redirect, and then an entry jump. */
#pragma once

#include "linker/project.h"

/*
 * Without the lock: compiles, checks and links. `from` is the name in the file as people type it,
 * or NULL for the subject's own. `shape` is the request's, like `given` in struct reshape.
 */
struct error *project_add(struct project *project, const struct subject *subject,
			  struct build *build, const char *from, const struct shape_text *shape);
