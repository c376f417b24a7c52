/* Proving write, flush and revert on this GPU and driver, on a child process of our own. */
#pragma once

#include "wire/wire.h"

/*
 * Runs the self-test of `routes`, and returns the number of findings: one for each step, up to a
 * route's first failed step. The caller frees *ret.
 */
size_t selftest_run(enum route routes, struct finding **ret);
