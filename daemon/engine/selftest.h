/* Proving write, flush and revert on this GPU and driver, on a child process of our own. */
#pragma once

#include "wire/wire.h"

/* One finding for each step of those routes, up to a route's first that fails. The caller frees
 * *ret. */
size_t selftest_run(enum route routes, struct finding **ret);
