/* Which launch to capture, as people type it: comparisons between a shape's expressions. */
#pragma once

#include "compiler/signature.h"
#include "wire/capture.h"

/*
 * Expressions name the parameters of the signature, which must have every parameter's size. `text`
 * may be NULL.
 */
struct error *launch_condition_compile(const char *text, const struct signature *signature,
				       struct launch_condition *ret);
