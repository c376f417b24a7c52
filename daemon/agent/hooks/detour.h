/*
 * Hooks on the driver's functions. Each function that libcuda exports is a stub, which calls
 * through a pointer in the library's own data. A detour replaces that pointer, so it sees all
 * callers, however they found the function.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Fits any function of up to eight handles and integers, since a callee ignores surplus arguments.
 */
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
	/* Optional: a function pointer that is set to the original, to skip the hook. */
	void *bypass;
	driver_call *_Atomic original;
	driver_call *_Atomic *pointer; /* NULL until the hook is installed */
	bool is_absent;		       /* this driver has no such function */
};

/*
 * Installs the hook permanently, since a thread may be inside `own` at any time. Returns true if
 * the hook is in place or the driver has no such function. Returns false if the hook cannot be
 * installed, or something else has since replaced it.
 */
bool detour_lay(struct detour *detour);

/* Installs all the hooks. Returns the name of the first that is not in place, or NULL. */
const char *detours_lay(struct detour *detours, size_t count);

/* Calls the driver's own function. */
int detour_pass_on(const struct detour *detour, const struct arguments *arguments);
