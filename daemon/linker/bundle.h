/*
 * Takes new code from a bundle: a rebuilt fatbin, object, library or program. Each cubin or PTX in
 * the bundle is a part, with a struct build that the bundle owns. A file of any other kind has one
 * part: itself.
 */
#pragma once

#include "compiler/build.h"
#include "engine/snapshot.h"

/*
 * Finds the part from which a function of a resident module is to come. `name` is mangled, or as
 * people type it. Fails with ERR_NO_KERNEL if no part defines it, and with ERR_AMBIGUOUS if several
 * may be the module's rebuild. The images in `snapshot` break ties, so with a NULL snapshot more
 * cases are ambiguous.
 */
struct error *bundle_part_for(struct build *file, const struct catalog *catalog,
			      struct snapshot *snapshot, const struct module *module,
			      const char *name, struct build **ret);

/* Lists the parts that may be chosen for something that is loaded. The caller frees the array. */
struct error *bundle_parts(struct build *file, const struct catalog *catalog, struct build ***ret,
			   size_t *count);
