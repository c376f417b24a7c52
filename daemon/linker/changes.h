/* Finding what a file changes in a program. */
#pragma once

#include "linker/project.h"

/* Needs no command, if the catalog is from an earlier one. Does the slow part of the compiling. */
struct error *changes_prepare(const struct catalog *catalog, struct build *build,
			      const struct words *inputs);

/*
 * Within a command: adds a job for each loaded kernel and device function that the file defines
 * otherwise than it runs. `inputs` are the files that the build reads.
 */
struct error *changes_add(struct project *project, struct build *build, const struct words *inputs);
