/* Bringing kernels to a boundary between their launches. wire/code.h says how gates do that. */
#pragma once

#include "wire/code.h"

/*
 * After success the devices are suspended at the boundary, with no thread in the commit's keep_out.
 * The gates are removed, even after an error, and the threads that wait in them go on at the next
 * resume.
 */
struct error *boundary_await(const struct commit *commit, bool (*wanted)(void),
			     struct commit_result *ret);
