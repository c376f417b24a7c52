/* What a launch was passed, and what is wrong with its pointers. */
#pragma once

#include "backend/look.h"
#include "engine/program.h"
#include "inspector/datatype.h"

enum pointer_state { NO_POINTER, POINTER_MAPPED, POINTER_NULL, POINTER_UNMAPPED };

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
	struct launch_info launch;
	uint8_t *bytes;
	struct argument *items;
	size_t count;
};

/* Within a command. arguments_free() is owed after an error too. */
struct error *arguments_catch(struct program *program, struct live *live, struct function *kernel,
			      uint32_t timeout_ms, struct arguments *ret);
void arguments_free(struct arguments *arguments);
