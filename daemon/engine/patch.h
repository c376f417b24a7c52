/*
 * The record of what cudalive has changed in a program. A patch is what the user asked for, in
 * code that is known by its name and hash. A binding is that patch in one module, at addresses.
 */
#pragma once

#include "compiler/shape.h"
#include "engine/catalog.h"
#include "engine/wait_state.h"

/* Enough of a function to tell it from whatever has its address later. */
struct site {
	char *name;
	uint64_t address, size, module_id;
	uint32_t device;
	struct digest digest;
};

/* A place that a patch changes, in a function that is known by its name and its hash. */
struct hunk {
	char *name;
	uint64_t function_size;
	struct digest digest;
	uint64_t offset;
	/* Only an edit has `before`, `after` and `annex`. */
	struct bytes before, after;
	/*
	 * The annex's address counts from the function's start. Only the function's first hunk has
	 * the annex.
	 */
	struct annex annex;
};

/* Code that runs before one instruction. */
struct probe {
	char *print, *condition, *hook; /* as they were typed; "" when absent */
};

/*
 * The instructions that a binding has written for one hunk. The range borrows the hunk's name,
 * bytes and annex content.
 */
struct range {
	struct site site;
	uint64_t offset, size;
	/* The range owns these bytes for a jump, since no hunk stores a jump. */
	uint8_t *before, *after;
	struct annex annex;
	size_t hunk, binding; /* indices in the patch */
	bool gone;	      /* its module was unloaded, or its bytes are no longer there */
};

/* A variable that new code has brought, in an arena. Later replacements share it. */
struct variable {
	char *name;
	uint64_t address, size;
};

enum strategy {
	STRATEGY_IN_PLACE,
	STRATEGY_TRAMPOLINE, /* the ranges branch to an annex or a probe, which branches back */
	STRATEGY_ENTRY_JUMP, /* the ranges jump to a replacement */
	STRATEGY_REDIRECT,   /* a rule diverts the launches; the one range has no bytes */
};

extern const char *const strategy_names[STRATEGY_REDIRECT + 1];

struct bound_rule {
	uint64_t id;
	uint64_t address, module_id; /* of the new kernel */
	/* The counts from the backend's last listing of the rule. They are not in the journal. */
	bool is_counted;
	uint64_t launches, missed;
	char miss[RULE_TEXT_SIZE];
	/*
	 * These flags are not in the journal either. Only a comparison pauses a rule, and the rule
	 * resumes when the daemon ends.
	 */
	bool is_compared, is_paused;
};

/* In ascending order of precedence: a patch has the highest state of its bindings. */
enum patch_state {
	PATCH_WAITING, /* it has no binding */
	PATCH_APPLIED,
	PATCH_PARTIAL,	 /* a failed write could not be undone */
	PATCH_APPLYING,	 /* the outcome is not known until the code has been read */
	PATCH_REVERTING, /* as for PATCH_APPLYING */
	PATCH_REMOVED,
};

struct binding {
	enum strategy strategy;
	enum patch_state state;
	uint32_t device;
	uint64_t module_id;
	struct range *ranges; /* one at least */
	size_t range_count;
	struct span allocation; /* the code and data of a replacement or a probe */
	/* Only a replacement uses `kernels` and `variables`. */
	uint64_t *kernels; /* the addresses of the kernels whose launches can run it */
	struct variable *variables;
	size_t kernel_count, variable_count;
	struct bound_rule rule; /* of a redirect */
	/* Only a probe uses `counters` and `ring`. */
	uint64_t counters; /* an address in the allocation; 0 for a temporary probe */
	struct span ring;  /* for the probe's records, in a host arena; empty if it makes none */
};

struct patch {
	uint32_t id;
	int64_t time;
	bool removed;
	bool saved;    /* to a cubin or a patch file, by this daemon */
	bool exported; /* by the latest export, which its client may yet fail to store */
	/*
	 * The next three fields serve commands that change code only while they run. They are not
	 * in the journal.
	 */
	bool temporary;
	bool relies_on_code; /* the temporary patch needs all its functions to stay unchanged */
	/*
	 * The id of the patch whose old code this patch puts back. Reverting that patch reverts
	 * this patch too.
	 */
	uint32_t covers;
	struct replacement *replacement; /* an edit has no replacement and no probe */
	struct probe *probe;
	struct hunk *hunks;
	struct binding *bindings;
	size_t hunk_count, binding_count;
	struct wait *wait; /* set if the patch waits for its kernels; patch_copy() omits it */
	uint32_t parent;   /* the id of the waiting patch that made this patch, or 0 */
};

/* A program's patches, oldest first, so their ids ascend. */
struct patch_list {
	struct patch *items;
	size_t count;
	uint32_t last_id;
	struct arena *arenas; /* arenas outlive the patches that use them */
	size_t arena_count;
	bool is_version_1; /* read from a version 1 journal, and not migrated yet */
	/* The next three fields spare a plain write from looking at every patch. */
	size_t settled;	    /* the patches before this index have a known outcome */
	bool elaborate;	    /* some patch may have an annex, a replacement or a probe */
	unsigned timers;    /* running timers and probe sets; if 0, no patch is temporary */
	bool waits_changed; /* the waiting patches have changed since the agent was last told */
};

bool site_is(const struct site *site, struct function *function);
struct site site_of(struct function *function);

/* Whether the range is in that function and has not been found gone. */
bool range_is_in(const struct range *range, const struct function *function);

/* Steps through the ranges of all bindings. *range starts as NULL. */
static inline bool patch_next_range(const struct patch *patch, struct range **range)
{
	size_t binding = *range ? (*range)->binding : 0;
	if (*range) {
		const struct binding *own = &patch->bindings[binding++];
		if (++*range < own->ranges + own->range_count)
			return true;
	}
	*range = binding < patch->binding_count ? patch->bindings[binding].ranges : NULL;
	return binding < patch->binding_count;
}

/* The patch's binding in that module, which is added in state PATCH_APPLYING if there is none. */
struct binding *patch_bind(struct patch *patch, uint32_t device, uint64_t module_id);

/* Adds the range for a hunk whose function has that address. The caller fills a jump's bytes in. */
struct range *binding_add_range(struct binding *binding, const struct patch *patch, size_t hunk,
				uint64_t address);

/*
 * Adds a hunk and a range to the patch, both made from `range`. `range` must own all its memory,
 * which the patch takes over.
 */
struct binding *patch_take_range(struct patch *patch, const struct range *range);

/*
 * Return the patch's first range that is not gone and that range's binding, or NULL. A probe has no
 * other binding.
 */
struct range *patch_first_range(const struct patch *patch);
struct binding *patch_binding(const struct patch *patch);

/* The binding of a redirect that is in place, or NULL. */
struct binding *patch_redirect(const struct patch *patch);

/* Whether the patch changes the new kernel of that redirect, and so ends with it. */
bool patch_depends_on(const struct patch *patch, const struct patch *redirect);

bool patch_is_elaborate(const struct patch *patch);

/* Whether the patch has had bindings, and all of them have left the program. */
bool patch_is_gone(const struct patch *patch);

/* Whether the patch is a replacement that is in place in that module. */
bool patch_replaces_in(const struct patch *patch, const struct module *module);

enum patch_state patch_state(const struct patch *patch);
const char *patch_state_name(enum patch_state state);
struct patch patch_copy(const struct patch *patch);
void patch_free(struct patch *patch);

/* The code and data of a replacement or a probe that is in place; else empty. */
struct span patch_allocation(const struct patch *patch);

/* Sets the state of every binding. */
void patch_list_set_state(struct patch_list *list, struct patch *patch, enum patch_state state);

struct patch *patch_list_find(const struct patch_list *list, uint64_t id);

/* The oldest patch that has been neither saved nor exported, or NULL. */
const struct patch *patch_list_first_unsaved(const struct patch_list *list);

/* How many of the patches are not gone. */
size_t patch_list_in_place(const struct patch_list *list);

/*
 * The annexes of the function's patches, newest first, each with its address counted from the
 * function's. The caller frees the array; the patches own the contents.
 */
size_t patch_list_annexes(const struct patch_list *list, const struct function *function,
			  struct annex **ret);

/* The newest patch that holds the instruction at this address, also in an annex, or NULL. */
struct patch *patch_list_at(const struct patch_list *list, uint64_t address);

/*
 * Returns the newest patch, or NULL, for each instruction of the function. The caller frees the
 * array.
 */
const struct patch **patch_list_by_instruction(const struct patch_list *list,
					       const struct function *function);

/* The newest patch to the function around this address, or NULL. */
struct patch *patch_list_near(const struct patch_list *list, uint64_t address);

/* Like patch_list_near(), but skips temporary patches. */
struct patch *patch_list_lasting_near(const struct patch_list *list, uint64_t address);

/* The replacement that keeps the function's instruction at this offset from running, or NULL. */
struct patch *patch_list_replacing(const struct patch_list *list, const struct function *function,
				   uint64_t offset);

/* The redirect whose new kernel is this function or may call it, or NULL. */
struct patch *patch_list_redirecting(const struct patch_list *list,
				     const struct function *function);

/* Whether a redirect has loaded the function, and no launch can get there. */
bool patch_list_strands(const struct patch_list *list, const struct function *function);

/* Whether the function has a patch other than a replacement. */
bool patch_list_has_edits(const struct patch_list *list, const struct function *function);

/* The probe at that offset of the function, or anywhere in it with ANY_OFFSET; or NULL. */
#define ANY_OFFSET UINT64_MAX
struct patch *patch_list_probing(const struct patch_list *list, const struct function *function,
				 uint64_t offset);

/* The arena that holds the address, or NULL. */
const struct arena *patch_list_arena(const struct patch_list *list, uint64_t address);

/*
 * Fails if the instruction no longer runs: it is replaced, no launch reaches its function (see
 * patch_list_strands()), or a probe has moved it.
 */
struct error *patch_list_check_in_use(const struct patch_list *list, struct function *function,
				      uint64_t offset);

/* Drops the patches in state PATCH_REMOVED. Pointers to patches do not survive this. */
void patch_list_sweep(struct patch_list *list);
void patch_list_free(struct patch_list *list);

/*
 * Adds the outcome to the waiting patch, which takes ownership of outcome.failure and becomes the
 * parent of outcome.patch.
 */
void wait_add_outcome(struct patch_list *patches, struct patch *patch, struct wait_outcome outcome);

/*
 * Clears `parent` in the patches that a waiting patch has made, when the waiting patch is removed.
 */
void wait_release(struct patch_list *patches, const struct patch *patch);
