/* What a change has done to the patches of one process. */
#pragma once

#include "linker/project.h"

/* The patches that a change has made in one process, and those that it has taken out. */
struct outcome {
	struct id_list made, superseded;
};

void outcome_free(struct outcome *outcome);

void outcome_add_project(struct outcome *outcome, const struct project *project);
