/* Finding forms for instructions that have none. */
#pragma once

#include "sass/encoding_table.h"

struct wanted_form {
	struct instruction instruction;
	uint64_t address;
};

/* Learns what it can. Wanted forms that stay without a form are no error. Sorts the wanted forms.
 */
struct error *search_forms(struct encoding_table *table, struct wanted_form *wanted_forms,
			   size_t count, const struct progress *progress);
