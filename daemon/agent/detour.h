/*
 * Getting in front of a function of the driver's. Each that it exports is a stub, which calls
 * through a pointer in the library's own data. All callers pass there, however they found the
 * function.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Serves for every function that takes one handle or number. */
typedef int unary_call(uintptr_t argument);

struct detour {
	const char *name;
	unary_call *own;
	unary_call *_Atomic original;
	unary_call *_Atomic *pointer; /* NULL until it is laid */
};

/* For good, since a thread may be inside `own` at any time. True also if there is no such function.
 */
bool detour_lay(struct detour *detour);

/* False if something else has taken its place. */
bool detour_is_intact(const struct detour *detour);
