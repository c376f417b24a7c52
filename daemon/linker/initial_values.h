/* A variable keeps its value through a replacement, so a new initial value does not take effect. */
#pragma once

#include "linker/project.h"

/* Within a command. Warns of each variable of the subject's file whose initial value has changed.
 */
struct error *initial_values_check(struct project *project, const struct subject *subject,
				   const struct product *product);

/*
 * Like initial_values_check(), for a file with no kernel or function, whose variables may be in any
 * module.
 */
struct error *initial_values_search(struct project *project, const struct product *product);
