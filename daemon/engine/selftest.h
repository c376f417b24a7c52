/* Proving write, flush and revert on this GPU and driver, on a child process of our own. */
#pragma once

#include "wire/wire.h"

/* One finding for each step, up to the first that fails. The caller frees *ret. */
size_t selftest_run(struct finding **ret);
