/* Mistakes that the hardware answers with a fault, or silently with wrong numbers. */
#pragma once

#include "editor/revision.h"

/* Gives ERR_UNSAFE with every hazard that the changed linear listing has and the old one has not.
 */
struct error *hazards_check(const struct revision *revision);
