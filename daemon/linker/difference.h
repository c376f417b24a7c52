/* Whether a file has changed a kernel or a device function. */
#pragma once

#include "linker/launch_kind.h"
#include "linker/project.h"

/* Of two kernels, with all that they reach. */
bool code_is_same(struct code_of new, struct code_of old);

/* Within a command. Compares with the patch's code, or with no patch, with the code as loaded. */
struct error *subject_differs(struct project *project, const struct subject *subject,
			      struct build *build, const struct patch *patch, bool *ret);
