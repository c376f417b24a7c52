/*
 * Getting in front of a function of the driver's. Each that it exports is a stub, which calls
 * through a pointer in the library's own data. All callers pass there, however they found the
 * function.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Serves for every function of up to eight handles and numbers, which ignores those it lacks. */
typedef int driver_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
			uintptr_t);

struct arguments {
	uintptr_t values[8];
};

/* Defines a driver_call that hands its arguments to handler(index, arguments). */
#define DETOUR_HOOK(name, handler, index)                                                          \
	static int name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,           \
			uintptr_t f, uintptr_t g, uintptr_t h)                                     \
	{                                                                                          \
		return handler(index, &(struct arguments){ { a, b, c, d, e, f, g, h } });          \
	}

struct detour {
	const char *name;
	driver_call *own;
	void *bypass; /* optional: a pointer to a function, which is made to lead past the hook */
	driver_call *_Atomic original;
	driver_call *_Atomic *pointer; /* NULL until it is laid */
	bool is_absent;		       /* this driver has no such function */
};

/*
 * For good, since a thread may be inside `own` at any time. True if it is in place, or if there is
 * no such function. False too once something else has taken its place.
 */
bool detour_lay(struct detour *detour);

/* Lays them all. Gives the name of the first that is not in place, or NULL. */
const char *detours_lay(struct detour *detours, size_t count);

/* Calls the driver's own function. */
int detour_pass_on(const struct detour *detour, const struct arguments *arguments);
