/*
 * A cubin that is loaded as a module of its own, and yet uses the program's variables. The loader's
 * relocations for those are taken out, and become fixups with the program's addresses.
 */
#pragma once

#include "linker/unit.h"

/* Whether the code in that section may use a __constant__ variable that the program has. */
bool own_module_shares_constants(const struct object *object, uint32_t section,
				 const struct resident_module *resident_module);

/*
 * Makes *ret, whose content is the unit's cubin. New variables go to the unit's payload. `first` is
 * the cubin as it was before its constants were moved to global memory, or else the unit's.
 * ERR_NO_FAST_ROUTE says why the code in that section cannot run in a module of its own.
 * payload_free() is owed after an error too.
 */
struct error *own_module_link(struct unit *unit, uint32_t section, const struct object *first,
			      struct payload *ret);
