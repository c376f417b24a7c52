/* Whether a file has changed a kernel or a device function. */
#pragma once

#include "linker/launch_kind.h"
#include "linker/project.h"

/* Whether two kernels are the same, including all the functions that they reach. */
bool code_is_same(struct code_of new, struct code_of old);

/*
 * Call this within a command. Compares the subject's new code with the patch's code, or with the
 * code as loaded if `patch` is NULL.
 */
struct error *subject_differs(struct project *project, const struct subject *subject,
			      struct build *build, const struct patch *patch, bool *ret);
