/* New code for kernels that the program has not loaded, checked as far as that can be done. */
#pragma once

#include "engine/patchset.h"
#include "linker/project.h"

/* Starts with its first five members set. */
struct preview {
	struct project *project; /* whose snapshot has all modules */
	struct build *file;
	const char *name, *from; /* as in struct changes */
	uint32_t arch;		 /* for a kernel whose module is not listed */
	bool is_for_waiting;
	bool is_listed; /* afterwards: the program has a kernel of that name, loaded or not */
	/*
	 * An entry for each kernel, which knows it by name. Its replacement has PTX if the file
	 * gives any, a `from` that is empty unless it was asked for, and a shape without the
	 * source's names.
	 */
	struct patchset set;
};

void preview_free(struct preview *preview);

/*
 * Without the lock. Adds a job, which cannot be installed, for each kernel that is not loaded. With
 * no name, the kernels that are loaded or are known to be unchanged get no entry.
 */
struct error *preview_make(struct preview *preview);

/* Makes such an entry the file and the settings of a replacement in that module. */
struct error *preview_open(const struct patchset_entry *entry, const struct module *module,
			   struct build *build, struct project_settings *settings);
