/* Checks new code, as far as possible, for kernels that the program has not loaded. */
#pragma once

#include "engine/patchset.h"
#include "linker/project.h"

/* The caller sets the first five members. */
struct preview {
	struct project *project; /* its snapshot must have all modules */
	struct build *file;
	const char *name, *from; /* as in struct changes */
	uint32_t arch;		 /* for a kernel whose module is not listed */
	bool is_for_waiting;
	bool is_listed; /* output: the program has a kernel of that name, loaded or not */
	/*
	 * The result: an entry for each kernel, identified by name. An entry's replacement has PTX
	 * if the file gives any, a `from` that is empty unless the request gave one, and a shape
	 * without the source's parameter names.
	 */
	struct patchset set;
};

void preview_free(struct preview *preview);

/*
 * Without the lock. Adds a job, which cannot be installed, for each kernel that is not loaded. With
 * no name, the kernels that are loaded or are known to be unchanged get no entry.
 */
struct error *preview_make(struct preview *preview);

/* Turns an entry of preview.set into the build and the settings for a replacement in `module`. */
struct error *preview_open(const struct patchset_entry *entry, const struct module *module,
			   struct build *build, struct project_settings *settings);
