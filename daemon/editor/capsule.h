/*
 * From sm_100 on, a cubin holds its code a second time, in a "Mercury capsule": the sections
 * .nv.capmerc.* and .nv.merc.*. A driver or nvlink can finalize the code from it again, and a patch
 * to the SASS would then be lost. The format is not public, so the capsule is removed.
 */
#pragma once

#include "base/text.h"

/*
 * Removes the capsule. This leaves a cubin of plain SASS, as for sm_90, which runs only on its own
 * architecture.
 */
struct error *capsule_remove(struct bytes *image, bool *removed);
