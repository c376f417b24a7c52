/* What a launch was passed, and what is wrong with its pointers. */
#pragma once

#include "backend/look.h"
#include "engine/lock.h"
#include "inspector/datatype.h"

enum pointer_state {
	NO_POINTER,
	POINTER_MAPPED,
	POINTER_NULL,
	POINTER_UNMAPPED,
	POINTER_UNCHECKED
};

/* A parameter, or a pointer that lies inside the structure before it. */
struct argument {
	uint32_t index, offset, size;
	bool member;
	char *declared;		     /* its C++ type; NULL if the kernel's name does not tell */
	const struct datatype *type; /* NULL for a structure */
	enum pointer_state pointer;
	const struct argument *twin; /* the first earlier pointer with the same value */
};

struct arguments {
	/* From a hook, launch.grid is the launch count since the attach. */
	struct launch_info launch;
	bool is_from_hook;
	bool is_unchecked; /* the agent could not check every pointer */
	uint32_t redirect; /* the patch whose new kernel the debugger has caught, or 0 */
	uint8_t *bytes;
	struct argument *items;
	size_t count;
};

/*
 * Catches a launch of the kernel and reads its arguments. The lock is released while a hook waits
 * for the launch. On return it is held, within a command. Call arguments_free() even after an
 * error.
 */
struct error *arguments_catch(struct program_lock *lock, struct live *live, const char *kernel,
			      uint32_t timeout_ms, struct arguments *ret);
void arguments_free(struct arguments *arguments);

/* Returns the argument's first 64 bits. */
uint64_t argument_value(const struct arguments *arguments, const struct argument *argument);
