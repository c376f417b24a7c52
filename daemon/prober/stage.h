/*
 * A stage is a function analysed for probing: where probes are safe, and which registers they can
 * borrow.
 */
#pragma once

#include "editor/budget.h"
#include "editor/revision.h"
#include "linker/needs.h"
#include "linker/resident_module.h"
#include "prober/expression.h"
#include "wire/state.h"

enum { REGISTER_COUNT = 256 };

struct stage {
	struct function *function; /* the snapshot's */
	struct revision revision;
	struct resident_module resident_module;
	/*
	 * Set only for a module that a redirect has loaded: the module that holds its variables,
	 * and the redirect's patch.
	 */
	struct resident_module home;
	const struct patch *redirect; /* the snapshot's */
	struct needs needs;
	/* Filled in by stage_survey(). */
	struct budget budget;
	int unused_predicate; /* a predicate that no line names, or -1 */
	bool has_stack, moves_stack, has_matrices;
	bool *collective;	   /* by line: whether it is within a warp-collective sequence */
	bool lent[REGISTER_COUNT]; /* in use by asynchronous matrix instructions */
};

/* Where a probe goes, and the registers that it works with. */
struct footing {
	size_t line;		  /* of the linear listing */
	bool at_entry;		  /* no register holds anything yet */
	bool after;		  /* the probe runs after the instruction */
	int address, data, spare; /* two register pairs, and a single register */
	int extra;		  /* used only by threads that exit, so never saved */
};

/* Opens a function of the program, within a command. Call stage_free() even after an error. */
struct error *stage_open(struct snapshot *snapshot, struct function *function, struct stage *ret);

/* Like stage_open(), for a kernel that gets no hook. `compiled` is its module's image. */
struct error *stage_open_kernel(struct program *program, struct function *kernel,
				const struct object *compiled, struct stage *ret);

/*
 * Sets `home` and `redirect` for a hook. Call this in the same command as stage_open(), once the
 * snapshot has its patches.
 */
struct error *stage_open_home(struct snapshot *snapshot, struct stage *stage);
void stage_free(struct stage *stage);

/* Analyses the function's code. Call this without the lock, since it runs nvdisasm. */
struct error *stage_survey(struct stage *stage);

/* How many registers every thread has both before and after the instruction at that offset. */
uint32_t stage_registers(const struct stage *stage, uint64_t offset);

/*
 * Checks that a probe is safe at `offset`, and chooses its registers. A hook takes the lowest
 * `hook_registers`. `after` is allowed only for an instruction that falls through, and is not the
 * first. An error's message gives only the reason, not the place.
 */
struct error *stage_judge(const struct stage *stage, const struct recipe *recipe,
			  uint32_t hook_registers, uint64_t offset, bool after,
			  struct footing *ret);
