/*
 * Reports the kernels and functions that do not match between a file and a program, so that no edit
 * is silently ignored.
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
 * For a module that has kernels of the file: warns of the file's kernels that the program lacks. If
 * the file has added no job, also warns of the module's kernels that a change to a header may
 * affect unnoticed.
 */
void unmatched_report_module(struct project *project, const struct definitions *definitions,
			     const struct name_index *residents, const struct module *module,
			     bool has_jobs);
