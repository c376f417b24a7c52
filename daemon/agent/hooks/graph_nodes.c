#include "agent/hooks/graph_nodes.h"

CUkernelNodeAttrValue node_attribute(CUgraphNode body, CUkernelNodeAttrID id)
{
	CUkernelNodeAttrValue value = { 0 };
	return cuda.cuGraphKernelNodeGetAttribute(body, id, &value) ? (CUkernelNodeAttrValue){ 0 }
								    : value;
}

bool node_read(const struct function *function, CUgraphNode body, struct node_launch *ret)
{
	CUDA_KERNEL_NODE_PARAMS_v2 *p = &ret->parameters;
	*ret = (struct node_launch){ 0 };
	if (cuda.cuGraphKernelNodeGetParams_v2(body, p))
		return false;
	CUkernelNodeAttrValue value = node_attribute(body, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
	ret->values =
		(struct launch_values){ { p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX,
					  p->blockDimY, p->blockDimZ, p->sharedMemBytes,
					  MAX(value.clusterDim.x, 1), MAX(value.clusterDim.y, 1),
					  MAX(value.clusterDim.z, 1) } };
	ret->is_cooperative = node_attribute(body, CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative;
	return function_read_launch(function, p->kernelParams, p->extra, &ret->values);
}

const char *node_redirect(const struct rule *rule, const struct node_launch *old,
			  struct reshaped *storage, struct twin_kernel *ret)
{
	const uint32_t *d = storage->dimensions;
	const char *misfit = rule_fit(rule, &old->values, old->is_cooperative, storage);
	if (misfit)
		return misfit;
	bool own = rule->shape.has_arguments;
	ret->parameters = (CUDA_KERNEL_NODE_PARAMS_v2){ rule->kernel,
							d[GRID_X],
							d[GRID_Y],
							d[GRID_Z],
							d[BLOCK_X],
							d[BLOCK_Y],
							d[BLOCK_Z],
							d[SHARED_BYTES],
							own ? storage->pointers
							    : old->parameters.kernelParams,
							own ? NULL : old->parameters.extra,
							.ctx = old->parameters.ctx };
	if (rule_sets_cluster(rule))
		memcpy(&ret->cluster.clusterDim, d + CLUSTER_X, sizeof ret->cluster.clusterDim);
	return NULL;
}

struct edit {
	struct edit *next;
	CUgraphNode body;
	struct rule *rule; /* the graph holds the reference */
	CUDA_KERNEL_NODE_PARAMS_v2 parameters;
	void *pointers[]; /* followed by the argument values */
};

static CUresult update(CUgraphExec executable, CUgraphNode body,
		       const CUDA_KERNEL_NODE_PARAMS_v2 *parameters)
{
	CUgraphNode origin = pointer_at(body, graph_layout.origin);
	return origin && executable_template(executable)
		       ? cuda.cuGraphExecKernelNodeSetParams_v2(executable, origin, parameters)
		       : CUDA_ERROR_INVALID_VALUE;
}

CUresult edit_make(_Atomic(struct edit *) *list, CUgraphExec executable, struct rule *rule,
		   const struct node_launch *old, const struct twin_kernel *new)
{
	const struct function *function = rule->function;
	size_t count = function->parameter_count;
	struct edit *edit =
		malloc(sizeof *edit + count * sizeof(void *) + function->parameter_size);
	if (!edit)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*edit = (struct edit){ *list, new->body, rule, old->parameters };
	edit->parameters.kernelParams = count ? edit->pointers : NULL;
	edit->parameters.extra = NULL;
	for (size_t i = 0; i < count; i++)
		edit->pointers[i] =
			memcpy((char *)(edit->pointers + count) + function->parameters[i].offset,
			       launch_argument(&old->values, i), function->parameters[i].size);
	/* The old arguments lie in the node itself, which the update overwrites. */
	CUDA_KERNEL_NODE_PARAMS_v2 parameters = new->parameters;
	void *pointers[SHAPE_ARGUMENTS];
	parameters.extra = NULL;
	parameters.kernelParams =
		rule->shape.has_arguments ? pointers : edit->parameters.kernelParams;
	for (size_t i = 0; rule->shape.has_arguments && i < rule->shape.argument_count; i++) {
		const struct shape_argument *argument = &rule->shape.arguments[i];
		pointers[i] = argument->conversion == CONVERT_COPY
				      ? edit->pointers[rule->shape.steps[argument->expression.first]
							       .value]
				      : new->parameters.kernelParams[i];
	}
	CUresult result = update(executable, new->body, &parameters);
	if (result)
		free(edit);
	else
		*list = edit;
	return result;
}

void edits_undo(_Atomic(struct edit *) *list, CUgraphExec executable)
{
	const struct rule *checked = NULL;
	bool is_alive = false;
	for (struct edit *edit; (edit = *list); free(edit)) {
		*list = edit->next;
		if (executable && edit->rule != checked)
			is_alive = identity_is_alive(&(checked = edit->rule)->identity);
		if (!is_alive || !update(executable, edit->body, &edit->parameters))
			continue;
		edit->rule->holders++;
		edit->rule->is_stuck = true;
	}
}
