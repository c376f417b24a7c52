/*
 * A rule sends a function's launches to a new kernel. The agent's thread makes and switches rules,
 * and the program's threads hold one for as long as a launch or a graph may name its kernel. Like a
 * function's record, a rule's memory is never freed, only used again.
 */
#pragma once

#include "agent/hooks/functions.h"
#include "cuda/shape.h"

/* Why a launch cannot follow a rule: two constant texts, the second of which may be NULL. */
struct reason {
	_Atomic(const char *) clause, detail;
};

struct rule {
	atomic_uint holders;
	_Atomic uint64_t launches, attributes_seen;
	/* The fields from here to `shape` are constant while any thread holds the rule. */
	struct function *function;
	CUfunction kernel;
	bool reshapes; /* false if only the kernel changes */
	bool needs_shared, keeps_cluster;
	uint32_t block[3], cluster[3]; /* that the new kernel is compiled for; else 0 */
	uint32_t most_threads, most_shared, sm_count;
	struct identity identity; /* of the function, when the rule was staged */
	CUmodule module;
	struct shape shape;

	_Atomic(CUfunction) subject;  /* the function's handle, from staging until it is retired */
	atomic_bool on_trial;	      /* graphs must report whether they could follow the rule */
	struct reason obstacle;	      /* why a graph could not */
	_Atomic(const char *) misfit; /* why a node's launch shape does not fit */
	atomic_bool is_stuck;	      /* a graph keeps the new kernel forever */
	_Atomic uint64_t missed;
	_Atomic uint32_t patch;
	struct reason miss;

	/* The agent's thread alone uses these. */
	uint64_t id; /* 0 for a free rule */
	enum rule_state state;
	bool is_retired, is_unheld; /* is_unheld lets the next CHANNEL_UNLOAD unload the rule */
	bool is_orphan;		    /* the program has unloaded its function */
	uint64_t alive_at;	    /* the unload count when is_orphan was last checked */
	char *name;
	struct bytes cubin;
	size_t filled;
	struct rule *next;
};

/* Rises when a graph may have to change. */
extern _Atomic uint64_t rules_generation;

/* Returns the newest rule, from which `next` leads to the others, including free rules. */
struct rule *rules_first(void);

/* For the agent's thread: a free rule with a new id, or NULL without memory. */
struct rule *rule_new(void);

/* Call these two around changes to functions' rules. The program's threads see them all at once. */
void rules_begin_switch(void);
void rules_end_switch(void);

/* Holds and returns the function's rule, or NULL. Call rule_release(), which accepts NULL. */
struct rule *rule_hold(struct function *function);
void rule_release(struct rule *rule);

/* Holds a rule that is on trial for that function. */
bool rule_hold_for_trial(struct rule *rule, CUfunction handle);

/*
 * Copies the attributes that the program has set on the old kernel to the new kernel, if they may
 * have changed.
 */
void rule_carry_attributes(struct rule *rule);

/* Computes the new launch. Returns NULL, or a clause that says why the GPU could not run it. */
const char *rule_fit(const struct rule *rule, const struct launch_values *old, bool is_cooperative,
		     struct reshaped *ret);

/* A clause that rule_fit() returns. Callers recognise it by its address. */
extern const char rule_too_many_threads[];

static inline bool rule_sets_cluster(const struct rule *rule)
{
	return rule->shape.dimensions[CLUSTER_X].count;
}

void reason_set(struct reason *reason, const char *clause, const char *detail);
void reason_describe(const struct reason *reason, char *text, size_t size);
