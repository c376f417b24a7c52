/* Whether a file has changed a kernel or a device function. */
#pragma once

#include "linker/project.h"

/* Within a command. Compares with the patch's code, or with no patch, with the code as loaded. */
struct error *subject_differs(struct project *project, const struct subject *subject,
			      struct build *build, const struct patch *patch, bool *ret);
