/* Reads one kernel node of an executable graph, and applies a rule to it. */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"

struct node_launch {
	CUDA_KERNEL_NODE_PARAMS_v2 parameters;
	struct launch_values values;
	bool is_cooperative;
};

/* Returns an attribute of the node, or all zeros if the query fails. */
CUkernelNodeAttrValue node_attribute(CUgraphNode body, CUkernelNodeAttrID id);

bool node_read(const struct function *function, CUgraphNode body, struct node_launch *ret);

/*
 * Computes the node's new parameters, which point into `storage`. Returns NULL, or the reason why
 * the rule does not fit, as rule_fit() does.
 */
const char *node_redirect(const struct rule *rule, const struct node_launch *old,
			  struct reshaped *storage, struct twin_kernel *ret);

/* A node that has been updated in place, with its original parameters. */
struct edit;

/* Updates the executable's node, and adds it to the list. */
CUresult edit_make(_Atomic(struct edit *) *list, CUgraphExec executable, struct rule *rule,
		   const struct node_launch *old, const struct twin_kernel *new);

/*
 * Empties the list, and restores the nodes unless the executable is NULL. If the driver refuses to
 * restore a node, that node's rule is held forever, so that its kernel stays loaded.
 */
void edits_undo(_Atomic(struct edit *) *list, CUgraphExec executable);
