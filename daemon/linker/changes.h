/* Finding what a file changes in a program. */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

/* The caller sets `file`, `name` and `from`, and zeroes the rest. */
struct changes {
	struct build *file;
	const char *name; /* the kernel or function as people type it, or NULL for all */
	const char *from; /* the new code's name in the file, or NULL */
	struct definitions **parts;
	size_t part_count;
};

void changes_free(struct changes *changes);

/* Does the slow part of the compiling in advance. The catalog may be out of date. */
struct error *changes_prepare(struct changes *changes, const struct catalog *catalog);

/* Within a command: fetches the images that changes_add() is likely to need. */
void changes_resolve(const struct changes *changes, struct snapshot *snapshot);

/*
 * Runs without the lock. With a name, adds a job for each copy of that kernel or function. With no
 * name, adds a job, a refusal or a warning for each kernel and device function of the file that
 * differs from the running one.
 */
struct error *changes_add(struct changes *changes, struct project *project);
