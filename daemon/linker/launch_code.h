/* Whether a change to host code stands in the way of a replacement. */
#pragma once

#include "compiler/host_changes.h"
#include "linker/subjects.h"

/*
 * A device function is checked against the launches of the kernels that can call it. `changes` may
 * be NULL.
 */
struct error *launch_code_check(const struct host_changes *changes, const struct subject *subject);
