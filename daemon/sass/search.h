/* Finding forms for instructions that have none. */
#pragma once

#include "sass/dialect.h"

struct wish {
	struct instruction instruction;
	uint64_t address;
};

/* Learns what it can. Wishes that stay without a form are no error. Sorts the wishes. */
struct error *search_forms(struct dialect *dialect, struct wish *wishes, size_t count,
			   const struct progress *progress);
