/* What code needs of a launch, and whether the launches of resident code provide it. */
#pragma once

#include "linker/reach.h"
#include "wire/shape.h"

/* What a launch provides only to a kernel that was compiled to use it. */
enum feature {
	FEATURE_TENSOR_MEMORY,
	FEATURE_PAIRED_TENSOR_MEMORY,
	FEATURE_RESERVED_SHARED,
	FEATURE_MOVES_REGISTERS,
	FEATURE_EXPLICIT_CLUSTER,
	FEATURE_GRID_OF_CLUSTERS,
};

struct needs {
	uint32_t registers, stack, barriers;
	uint32_t features; /* a bit for each enum feature */
	uint64_t shared;
	struct parameter *layout; /* in the order of the source */
	size_t parameter_count;
	uint32_t parameters_at, parameters_size; /* in constant bank 0 */
	/* Set only for a kernel, as text for messages. needs_free() frees the strings. */
	char *parameters, *cluster, *block;
	uint32_t required_block[3]; /* 0 unless `block` is set */
	uint32_t most_threads;	    /* 0 without launch bounds */
	uint32_t most_blocks;	    /* in a cluster; 0 without launch bounds */
	bool moves_registers;	    /* the code uses setmaxnreg */
};

/* Where the program's shared memory starts, after what the driver keeps for itself. */
uint32_t shared_start(uint32_t arch);

/* Returns the needs of the function in `section`, including all the functions that it reaches. */
struct needs needs_of(const struct object *object, uint32_t section);
void needs_free(struct needs *needs);

/* The hardware enforces the exact register count, although it allocates registers in eights. */
uint32_t needs_registers_provided(const struct needs *resident);

/*
 * Checks what can change while the instructions stay the same: parameters, shapes, launch bounds
 * and shared memory.
 */
struct error *needs_check_declaration(const struct needs *new, const struct needs *resident,
				      const char *name);

/* Whether two kernels agree in everything that needs_check_declaration() checks. */
bool needs_equal(const struct needs *one, const struct needs *other);

/*
 * Checks every need but the stack, whose limit may depend on the context. `name` is the resident
 * kernel's.
 */
struct error *needs_check(const struct needs *new, const struct needs *resident, const char *name);

/* Formats "the new code needs NEEDED WHAT, and a launch of NAME provides PROVIDED; ADVICE". */
struct error *needs_unmet(const char *name, const char *what, uint64_t needed, uint64_t provided,
			  const char *advice) __attribute__((returns_nonnull));
