/*
 * Which of the resident kernels or functions of one name a file's definition stands for. Static
 * ones of other files have that name too, and so have the variants that a tuner has compiled.
 */
#pragma once

#include "linker/definitions.h"
#include "linker/project.h"

/* Points into the index of the residents. */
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
