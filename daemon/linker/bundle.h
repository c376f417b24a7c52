/*
 * A rebuilt fatbin, object, library or program as the file of new code. Its parts are builds of a
 * cubin or of PTX each, and stay the file's. A file of any other kind is its own only part.
 */
#pragma once

#include "compiler/build.h"
#include "engine/snapshot.h"

/*
 * Finds the part from which a function of a resident module is to come. `name` is mangled, or as
 * people type it. Fails with ERR_NO_KERNEL if no part defines it, and with ERR_AMBIGUOUS if several
 * may be the module's rebuild. Without a `snapshot`, whose images break ties, more of them are.
 */
struct error *bundle_part_for(struct build *file, const struct catalog *catalog,
			      struct snapshot *snapshot, const struct module *module,
			      const char *name, struct build **ret);

/* Lists the parts that may be chosen for something that is loaded. The caller frees the array. */
struct error *bundle_parts(struct build *file, const struct catalog *catalog, struct build ***ret,
			   size_t *count);
