/* Exporting patches, with the edits of each redirect's new code in its cubin. */
#pragma once

#include "engine/transfer.h"

/* As patchset_export(). It ends the command that it is called in, if it has to run nvdisasm. */
struct error *change_export(struct program *program, const struct id_list *chosen,
			    struct patchset *ret);
