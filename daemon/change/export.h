/* Exporting patches, with the edits of each redirect's new code in its cubin. */
#pragma once

#include "engine/transfer.h"

/* Exports as patchset_export() does. Ends the current command if it has to run nvdisasm. */
struct error *change_export(struct program *program, const struct id_list *chosen,
			    struct patchset *ret);
