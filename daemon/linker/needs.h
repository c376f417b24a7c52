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
	/* A kernel's alone, each as it is shown to people. The caller frees them with needs_free().
	 */
	char *parameters, *cluster, *block;
	uint32_t required_block[3]; /* 0 unless `block` is set */
	uint32_t most_threads;	    /* 0 without launch bounds */
	uint32_t most_blocks;	    /* in a cluster; likewise */
	bool moves_registers;	    /* it uses setmaxnreg */
};

/* Where the program's shared memory starts, after what the driver keeps for itself. */
uint32_t shared_start(uint32_t arch);

/* Of the function in that section, with all that it reaches. */
struct needs needs_of(const struct object *object, uint32_t section);
void needs_free(struct needs *needs);

/* The hardware holds code to the exact count, although it allocates registers in eights. */
uint32_t needs_registers_provided(const struct needs *resident);

/* What can change while the instructions stay: parameters, shapes, bounds and shared memory. */
struct error *needs_check_declaration(const struct needs *new, const struct needs *resident,
				      const char *name);

/* Whether two kernels agree in all of that. */
bool needs_equal(const struct needs *one, const struct needs *other);

/* All but the stack, which may depend on the context. `name` is the resident kernel's. */
struct error *needs_check(const struct needs *new, const struct needs *resident, const char *name);

/* "NAME needs NEEDED WHAT, and a launch provides PROVIDED; ADVICE". */
struct error *needs_unmet(const char *name, const char *what, uint64_t needed, uint64_t provided,
			  const char *advice) __attribute__((returns_nonnull));
