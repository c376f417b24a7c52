/*
 * Putting the edits of a redirect's new code into its replacement's cubin. The module that runs has
 * one process's addresses, and that cubin has none.
 */
#pragma once

#include "editor/revision.h"
#include "engine/revert.h"

/* Fails for a redirect that was adopted, and so has only the cubin that runs. */
struct error *fold_check(const struct patch *redirect);

/* Within a command: opens the functions that have chosen edits, as they are with those alone. */
struct error *fold_open(struct program *program, const struct patch *redirect,
			const struct id_list *chosen, struct revisions *ret);

/* After that command, since it runs nvdisasm. `cubin` is a copy of the replacement's. */
struct error *fold_into(struct revisions *revisions, const struct patch_list *patches,
			struct bytes *cubin);
