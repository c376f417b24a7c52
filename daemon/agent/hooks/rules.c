#include "agent/hooks/rules.h"

#include <sched.h>
#include <stdio.h>

enum { MOST_GRID_YZ = 65535, MOST_BLOCK_Z = 64, MOST_CLUSTER = 16 };

_Atomic uint64_t rules_generation;

static _Atomic(struct rule *) newest;

struct rule *rules_first(void)
{
	return newest;
}

struct rule *rule_new(void)
{
	static uint64_t last_id;
	struct rule *rule = newest;
	while (rule && rule->id)
		rule = rule->next;
	if (!rule) {
		if (!(rule = calloc(1, sizeof *rule)))
			return NULL;
		rule->next = newest;
		newest = rule;
	}
	rule->id = ++last_id;
	rule->state = RULE_IDLE;
	rule->is_retired = rule->is_unheld = rule->is_orphan = false;
	rule->alive_at = UINT64_MAX;
	rule->launches = rule->missed = rule->attributes_seen = rule->filled = 0;
	rule->patch = 0;
	reason_set(&rule->miss, NULL, NULL);
	return rule;
}

void rules_begin_switch(void)
{
	signals.switching = true;
}

void rules_end_switch(void)
{
	rules_generation++;
	signals.switching = false;
}

/*
 * A holder increments `holders` before it rereads the function's rule. The agent removes a rule
 * before it reads `holders`.
 */
struct rule *rule_hold(struct function *function)
{
	for (;;) {
		while (signals.switching)
			sched_yield();
		struct rule *rule = function->rule;
		if (!rule)
			return NULL;
		rule->holders++;
		if (function->rule == rule)
			return rule;
		rule->holders--;
	}
}

bool rule_hold_for_trial(struct rule *rule, CUfunction handle)
{
	if (rule->subject != handle)
		return false;
	rule->holders++;
	if (rule->on_trial && rule->subject == handle)
		return true;
	rule->holders--;
	return false;
}

void rule_release(struct rule *rule)
{
	if (rule)
		rule->holders--;
}

static void carry(const struct rule *rule, CUfunction_attribute attribute)
{
	int old, new;
	if (!cuda.cuFuncGetAttribute(&old, attribute, rule->identity.handle) &&
	    !cuda.cuFuncGetAttribute(&new, attribute, rule->kernel) && old != new)
		cuda.cuFuncSetAttribute(rule->kernel, attribute, old);
}

void rule_carry_attributes(struct rule *rule)
{
	uint64_t generation = signals.attributes;
	if (rule->attributes_seen == generation)
		return;
	carry(rule, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
	carry(rule, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
	if (rule->keeps_cluster) {
		carry(rule, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
		carry(rule, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
		carry(rule, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
	}
	rule->attributes_seen = generation;
}

static uint64_t volume(const uint32_t *sizes)
{
	enum { PLENTY = 1 << 20 };
	return (uint64_t)MIN(sizes[0], PLENTY) * MIN(sizes[1], PLENTY) * MIN(sizes[2], PLENTY);
}

static const char *fit_cluster(const struct rule *rule, const uint32_t *new)
{
	const uint32_t *cluster = *rule->cluster ? rule->cluster : new + CLUSTER_X;
	if (volume(cluster) > MOST_CLUSTER)
		return "the cluster has more than 16 blocks";
	if (volume(new + CLUSTER_X) > 1 &&
	    memcmp(cluster, new + CLUSTER_X, sizeof rule->cluster) != 0)
		return "the cluster is not the one that the new kernel is compiled for";
	for (size_t i = 0; i < ARRAY_SIZE(rule->cluster); i++)
		if (cluster[i] && new[GRID_X + i] % cluster[i])
			return "the cluster does not divide the grid";
	return NULL;
}

static bool is_resident_at_once(const struct rule *rule, const uint32_t *new)
{
	int blocks;
	return cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
		       &blocks, rule->kernel, (int)volume(new + BLOCK_X), new[SHARED_BYTES]) ||
	       volume(new + GRID_X) <= (uint64_t)blocks * rule->sm_count;
}

const char rule_too_many_threads[] =
	"the block has more threads than the new kernel's registers or launch bounds allow";

const char *rule_fit(const struct rule *rule, const struct launch_values *old, bool is_cooperative,
		     struct reshaped *ret)
{
	const uint32_t *new = ret->dimensions;
	const char *fault = rule->reshapes ? shape_evaluate(&rule->shape, old, ret) : NULL;
	if (fault)
		return fault;
	if (!rule->reshapes)
		memcpy(ret->dimensions, old->dimensions, sizeof ret->dimensions);
	if (new[GRID_X] > INT32_MAX || new[GRID_Y] > MOST_GRID_YZ || new[GRID_Z] > MOST_GRID_YZ)
		return "the grid is larger than the GPU takes";
	if (volume(new + BLOCK_X) > rule->most_threads || new[BLOCK_Z] > MOST_BLOCK_Z)
		return rule_too_many_threads;
	if (*rule->block && memcmp(rule->block, new + BLOCK_X, sizeof rule->block) != 0)
		return "the block is not the one that the new kernel is compiled for";
	if (new[SHARED_BYTES] > rule->most_shared)
		return "the block has more shared memory than the GPU takes";
	if (rule->needs_shared && !new[SHARED_BYTES])
		return "the new kernel uses dynamic shared memory, and the launch has none";
	if (is_cooperative && !is_resident_at_once(rule, new))
		return "the launch is cooperative, and its blocks do not all fit on the GPU at "
		       "once";
	return fit_cluster(rule, new);
}

void reason_set(struct reason *reason, const char *clause, const char *detail)
{
	reason->detail = detail;
	reason->clause = clause;
}

void reason_describe(const struct reason *reason, char *text, size_t size)
{
	const char *clause = reason->clause, *detail = reason->detail;
	snprintf(text, size, "%s%s%s", clause ? clause : "", detail ? ": " : "",
		 detail ? detail : "");
}
