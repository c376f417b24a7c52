/*
 * Chooses which of the resident kernels or functions with one name a file's definition replaces.
 * Static functions of other files can share that name, and so can the variants that an autotuner
 * has compiled.
 */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

/* The items point into the index of the resident functions. */
struct choice {
	const struct named **items;
	size_t count;
};

void choice_free(struct choice *choice);

/*
 * Within a command. Chooses among the residents, loaded or not, and adds a warning for any that is
 * left out without proof. `by_name` says that the user has asked for the name, so the file may be
 * a copy of the resident's source. ERR_AMBIGUOUS lists the candidates.
 */
struct error *namesakes_choose(struct project *project, const struct definitions *definitions,
			       struct name_range residents, bool by_name, struct choice *ret);
