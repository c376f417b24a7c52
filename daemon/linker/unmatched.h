/* Naming what a file and a program have in other forms, so that no edit is passed over in silence.
 */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

/*
 * Within a command, after the jobs have been added. Adds a refusal or a warning for each resident
 * kernel that the file has with another signature, and for each instance that it cannot define.
 */
struct error *unmatched_report(struct project *project, const struct definitions *definitions,
			       const struct name_index *residents);

/*
 * For a module that has kernels of the file: warns of the file's kernels that the program lacks,
 * and where it has brought no job, of the module's that a change to a header may touch unseen.
 */
void unmatched_report_module(struct project *project, const struct definitions *definitions,
			     const struct name_index *residents, const struct module *module,
			     bool has_jobs);
