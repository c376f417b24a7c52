/* One kernel node of an executable graph, under a rule. */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"

struct node_launch {
	CUDA_KERNEL_NODE_PARAMS_v2 parameters;
	struct launch_values values;
	bool is_cooperative;
};

/* All zero where the driver does not tell. */
CUkernelNodeAttrValue node_attribute(CUgraphNode body, CUkernelNodeAttrID id);

bool node_read(const struct function *function, CUgraphNode body, struct node_launch *ret);

/* Gives the node's new parameters, which point into `storage`; or a clause, as rule_fit() does. */
const char *node_redirect(const struct rule *rule, const struct node_launch *old,
			  struct reshaped *storage, struct twin_kernel *ret);

/* A node that has been updated in place, and what it was. */
struct edit;

/* Updates the executable's node, and adds it to the list. */
CUresult edit_make(_Atomic(struct edit *) *list, CUgraphExec executable, struct rule *rule,
		   const struct node_launch *old, const struct twin_kernel *new);

/*
 * Empties the list, and puts the nodes back unless the executable is NULL. If the driver refuses,
 * that node's rule is held for good, so that its kernel stays loaded.
 */
void edits_undo(_Atomic(struct edit *) *list, CUgraphExec executable);
