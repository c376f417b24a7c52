/*
 * Putting the edits of a redirect's new code into its replacement's cubin. The running module has
 * one process's addresses, and the replacement's cubin has none.
 */
#pragma once

#include "editor/revision.h"
#include "engine/revert.h"

/*
 * Fails for a redirect whose journal was lost, since it has only the cubin of the running module.
 */
struct error *fold_check(const struct patch *redirect);

/*
 * Within a command: opens a revision of each function that has chosen edits, with only those edits
 * applied.
 */
struct error *fold_open(struct program *program, const struct patch *redirect,
			const struct id_list *chosen, struct revisions *ret);

/*
 * Writes the revisions into `cubin`, a copy of the replacement's cubin. Call it after the command
 * of fold_open() has ended, since it runs nvdisasm.
 */
struct error *fold_into(struct revisions *revisions, const struct patch_list *patches,
			struct bytes *cubin);
