/* Finding forms for instructions that have none. */
#pragma once

#include "sass/encoding_table.h"

struct wanted_form {
	struct instruction instruction;
	uint64_t address;
};

/*
 * Learns forms for the wanted instructions, and sorts `wanted_forms`. An instruction that stays
 * without a form is not an error.
 */
struct error *search_forms(struct encoding_table *table, struct wanted_form *wanted_forms,
			   size_t count, const struct progress *progress);
