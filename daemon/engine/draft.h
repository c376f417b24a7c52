/* A change in the making: copies of resident functions, edited freely and then committed whole. */
#pragma once

#include "engine/allocation.h"
#include "engine/names.h"

struct function_copy {
	struct function *function;
	uint8_t *resident, *wanted;
	bool is_assumed; /* `resident` has not been read */
	/* Optional: an annex to which `wanted` branches. The caller owns the annex's content. */
	struct allocation allocation;
	const uint8_t *annex;
	/* Set by patchset_draft(), where `wanted` branches to annexes of another process. */
	struct annex *foreign; /* the function copy owns these and their contents */
	size_t foreign_count;
};

/* Starts as { program }, within a command. */
struct draft {
	struct program *program;
	/*
	 * The draft changes neither what its functions compute nor the registers that hold the
	 * values.
	 */
	bool is_probe_set;
	struct function_copy **copies;
	size_t copy_count;
	/*
	 * Optional: the allocation for replacements or probes, and its content, which the caller
	 * owns.
	 */
	struct allocation allocation;
	const uint8_t *content;
	uint64_t *gated; /* the addresses of the kernels whose launches must not mix old and new */
	size_t gated_count;
	/* The rules that the draft puts in force or drops, and the addresses of their kernels. */
	struct rule_switch *switches;
	uint64_t *redirected;
	size_t switch_count, redirected_count;
	/*
	 * Optional: assume that the functions are as they were last seen, where that saves a read
	 * and the commit can check the assumption. The commit fails with ERR_MISMATCH if a function
	 * differs.
	 */
	bool assumes_known;
};

struct change_options {
	bool now;      /* do not wait for warps to leave the changed instructions */
	bool no_flush; /* leave the GPU running, where that is as safe or `now` is set */
	uint32_t timeout_ms;
};

void draft_free(struct draft *draft);

/* Returns the draft's copy of the function, which is read on first use. The draft owns the copy. */
struct error *draft_function_copy(struct draft *draft, struct function *function,
				  struct function_copy **ret);

/*
 * Puts the bytes at that location. With `expected`, fails unless the draft has those bytes there.
 */
struct error *draft_put(struct draft *draft, struct location at, const struct bytes *bytes,
			const struct bytes *expected);

/*
 * Puts a jump into the function copy, and adds it as a range to `patch`, which is a replacement or
 * a probe. Returns the patch's binding in the function's module.
 */
struct binding *function_copy_put_jump(struct function_copy *copy, uint64_t offset,
				       uint64_t destination, struct patch *patch);

/* Makes the commit wait for a boundary between the launches that can run a replacement. */
void draft_wait_for_launches(struct draft *draft, const struct binding *binding);
