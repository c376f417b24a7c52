/*
 * A cubin that is loaded as a module of its own, and yet uses the program's variables. The loader's
 * relocations for those variables are removed, and become fixups with the program's addresses.
 */
#pragma once

#include "linker/unit.h"

/* Whether the code in `section` may use a __constant__ variable that the program has. */
bool own_module_shares_constants(const struct object *object, uint32_t section,
				 const struct resident_module *resident_module);

/*
 * Links the unit's cubin into the content of *ret. New variables go to the unit's payload. `first`
 * is the cubin from before its constants were moved to global memory, or else the unit's cubin.
 * ERR_NO_FAST_ROUTE says why the code in `section` cannot run in a module of its own. Call
 * payload_free() after an error too.
 */
struct error *own_module_link(struct unit *unit, uint32_t section, const struct object *first,
			      struct payload *ret);
