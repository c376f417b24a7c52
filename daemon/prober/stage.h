/* A function as a place for probes: where they are safe, and which registers they can borrow. */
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
	/* Only in a module that a redirect has loaded: the one that has its variables, and that
	 * patch. */
	struct resident_module home;
	const struct patch *redirect; /* the snapshot's */
	struct needs needs;
	/* Filled in by stage_survey(). */
	struct budget budget;
	int unused_predicate; /* one that no line names, or -1 */
	bool has_stack, moves_stack, has_matrices;
	bool *collective; /* by line: whether it lies within a sequence that a warp runs as one */
	bool lent[REGISTER_COUNT]; /* to matrix instructions that run in the background */
};

/* Where a probe goes, and the registers that it works with. */
struct footing {
	size_t line;		  /* of the linear listing */
	bool at_entry;		  /* no register holds anything yet */
	bool after;		  /* the probe runs once the instruction has */
	int address, data, spare; /* two pairs, and a single one */
	int extra;		  /* for threads that end, so never saved */
};

/* Within a command, for a function of the program. stage_free() is owed after an error too. */
struct error *stage_open(struct snapshot *snapshot, struct function *function, struct stage *ret);

/* Likewise for a kernel that gets no hook. `compiled` is its module's image. */
struct error *stage_open_kernel(struct program *program, struct function *kernel,
				const struct object *compiled, struct stage *ret);

/* Within the same command, for a hook, once the snapshot has its patches. */
struct error *stage_open_home(struct snapshot *snapshot, struct stage *stage);
void stage_free(struct stage *stage);

/* Without the lock, since it runs nvdisasm. */
struct error *stage_survey(struct stage *stage);

/* How many registers every thread has both before and after the instruction at that offset. */
uint32_t stage_registers(const struct stage *stage, uint64_t offset);

/*
 * A hook takes the lowest `hook_registers`. `after` is only for an instruction that goes on to the
 * next one, and is not the first. An error tells only the reason.
 */
struct error *stage_judge(const struct stage *stage, const struct recipe *recipe,
			  uint32_t hook_registers, uint64_t offset, bool after,
			  struct footing *ret);
