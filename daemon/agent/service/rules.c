#include "agent/service/rules.h"

#include "agent/hooks/gates.h"
#include "agent/hooks/graphs.h"
#include "agent/hooks/pause.h"
#include "agent/hooks/rules.h"
#include "agent/service/launches.h"
#include "cuda/executable.h"

/* How long the agent waits for a thread that is in a launch of a graph. */
enum { TRIAL_MS = 2000, RETIRING_MS = 50 };

#define FOR_RULES(each)                                                                            \
	for (struct rule * (each) = rules_first(); (each); (each) = (each)->next)                  \
		if ((each)->id)

static struct rule *find(uint64_t id)
{
	FOR_RULES (rule)
		if (rule->id == id && !rule->is_retired)
			return rule;
	return NULL;
}

static struct error *rule_gone_error(void)
{
	return error_new(ERR_MODULE_GONE, "the agent no longer has that new kernel; try again");
}

static void rule_free(struct rule *rule)
{
	free(rule->name);
	free(rule->cubin.data);
	rule->name = NULL;
	rule->cubin.data = NULL;
	rule->module = NULL;
	rule->kernel = NULL;
	rule->subject = NULL;
	rule->id = 0;
}

static bool reshapes(const struct shape *shape)
{
	bool any = shape->has_arguments;
	for (size_t i = 0; i < DIMENSION_COUNT; i++)
		any |= shape->dimensions[i].count;
	return any;
}

static struct error *stage(const struct job *job, uint64_t *ret)
{
	const struct rule_order *order = (const void *)job->channel->bytes;
	struct function *function;
	TRY(launches_find(order->function, &function));
	if (!graph_layout.inner)
		return decline("this driver keeps its graphs in an unknown way");
	if (function->has_old_launches)
		return decline("it is launched by a deprecated call, such as cuLaunchGrid");
	struct rule *rule = rule_new();
	if (rule) {
		rule->name = strndup(order->name, sizeof order->name);
		rule->cubin = (struct bytes){ malloc(order->cubin_size), order->cubin_size };
	}
	if (!rule || !rule->name || !rule->cubin.data) {
		if (rule)
			rule_free(rule);
		return decline("the program has no memory to spare");
	}
	rule->function = function;
	rule->identity = function->identity;
	rule->shape = order->shape;
	rule->reshapes = reshapes(&rule->shape);
	rule->needs_shared = order->needs_shared;
	rule->keeps_cluster = order->keeps_cluster && !rule_sets_cluster(rule);
	memcpy(rule->block, order->block, sizeof rule->block);
	rule->subject = function->identity.handle;
	function->wants_sample = true;
	rules_generation++;
	*ret = rule->id;
	return NULL;
}

static struct error *fill(const struct job *job, struct rule *rule)
{
	size_t size = job->request.length;
	if (!rule->cubin.data ||
	    size > MIN(sizeof job->channel->bytes, rule->cubin.size - rule->filled))
		return decline("that is more code than the agent expects");
	memcpy(rule->cubin.data + rule->filled, job->channel->bytes, size);
	rule->filled += size;
	return NULL;
}

/* The new kernel may have all the shared memory and the largest cluster that the GPU has. */
static CUresult learn_limits(struct rule *rule)
{
	CUdevice device;
	int shared, sm_count;
	CUDA_CHECK(cuda.cuCtxGetDevice(&device));
	CUDA_CHECK(cuda.cuDeviceGetAttribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
					     device));
	CUDA_CHECK(cuda.cuDeviceGetAttribute(
		&shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device));
	shared -= (int)function_attribute(rule->kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
	CUDA_CHECK(cuda.cuFuncSetAttribute(
		rule->kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared));
	cuda.cuFuncSetAttribute(rule->kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
				1);
	rule->sm_count = (uint32_t)sm_count;
	rule->most_shared = (uint32_t)shared;
	rule->most_threads =
		function_attribute(rule->kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
	for (size_t i = 0; i < ARRAY_SIZE(rule->cluster); i++)
		rule->cluster[i] = function_attribute(rule->kernel,
						      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i);
	rule->keeps_cluster &= !*rule->cluster;
	return CUDA_SUCCESS;
}

static CUresult load(struct rule *rule)
{
	CUmodule module;
	CUDA_CHECK(cuda.cuModuleLoadData(&module, rule->cubin.data));
	rule->module = module;
	CUDA_CHECK(cuda.cuModuleGetFunction(&rule->kernel, module, rule->name));
	CUDA_CHECK(cuda.cuFuncLoad(rule->kernel));
	return learn_limits(rule);
}

static struct error *prepare(struct rule *rule)
{
	if (rule->module || rule->filled != rule->cubin.size)
		return decline("the agent does not have the whole of the new code");
	pause_schedule();
	CUresult result = load(rule);
	pause_cancel();
	if (!result)
		return NULL;
	rule->kernel = NULL;
	return error_new(ERR_NO_FAST_ROUTE, "the driver does not load the new code (%s)",
			 result_name(result));
}

static bool settle_graphs(double timeout_ms)
{
	CUcontext context;
	unsigned long long id;
	if (cuda.cuCtxGetCurrent(&context) || cuda.cuCtxGetId(context, &id))
		return false;
	bool all;
	pause_schedule();
	for (double until = now_ms() + timeout_ms; !(all = graphs_settle(id)) && now_ms() < until;)
		sleep_ms(0.1);
	pause_cancel();
	return all;
}

/*
 * ERR_NO_FAST_ROUTE allows an entry jump instead. That is compiled within the old kernel's register
 * count, which suits the old block size.
 */
static enum error_code code_of_misfit(const struct rule *rule, const char *misfit)
{
	return misfit == rule_too_many_threads && !rule->reshapes ? ERR_NO_FAST_ROUTE
								  : ERR_INCOMPATIBLE;
}

static struct error *try_sample(const struct job *job, const struct rule *rule)
{
	struct launch_sample *sample = (void *)job->channel->bytes;
	struct launch_values old = { .parameters = rule->function->parameters,
				     .parameter_count = rule->function->parameter_count,
				     .buffer = sample->arguments };
	struct reshaped new;
	if (!function_copy_sample(rule->function, sample))
		return NULL;
	const uint32_t *d = memcpy(old.dimensions, sample->dimensions, sizeof old.dimensions);
	const char *misfit = rule_fit(rule, &old, sample->is_cooperative, &new);
	return misfit ? error_new(code_of_misfit(rule, misfit),
				  "%s, where the program has launched a grid of %u x %u x %u and a "
				  "block of %u x %u x %u",
				  misfit, d[GRID_X], d[GRID_Y], d[GRID_Z], d[BLOCK_X], d[BLOCK_Y],
				  d[BLOCK_Z])
		      : NULL;
}

static struct error *try_out(const struct job *job, struct rule *rule)
{
	char text[RULE_TEXT_SIZE];
	if (!rule->kernel)
		return decline("the new code is not loaded");
	TRY(try_sample(job, rule));
	rule->misfit = NULL;
	reason_set(&rule->obstacle, NULL, NULL);
	rule->on_trial = true;
	rules_generation++;
	bool all = settle_graphs(TRIAL_MS);
	rule->on_trial = false;
	reason_describe(&rule->obstacle, text, sizeof text);
	if (rule->misfit)
		return error_new(code_of_misfit(rule, rule->misfit), "%s, in a node of a graph",
				 rule->misfit);
	if (*text)
		return decline(text);
	return all ? NULL : decline("a thread of the program is stuck in the launch of a graph");
}

static bool is_here(const struct rule *rule)
{
	CUcontext context;
	unsigned long long id;
	return !cuda.cuCtxGetCurrent(&context) && !cuda.cuCtxGetId(context, &id) &&
	       id == rule->identity.context_id;
}

static bool is_orphan(struct rule *rule)
{
	uint64_t unloads = gate_unloads()->ended;
	if (!rule->is_orphan && rule->alive_at != unloads)
		rule->is_orphan = !identity_is_alive(&rule->identity);
	rule->alive_at = unloads;
	return rule->is_orphan;
}

static void put(struct rule *rule, enum rule_state state)
{
	struct rule *expected = rule;
	rule->state = state;
	if (state == RULE_IN_FORCE)
		rule->function->rule = rule;
	else
		atomic_compare_exchange_strong(&rule->function->rule, &expected, NULL);
}

static void retire(uint64_t *ret)
{
	FOR_RULES (rule) {
		if (is_orphan(rule))
			put(rule, RULE_IDLE);
		if (rule->state != RULE_IDLE)
			continue;
		rule->is_retired = true;
		rule->subject = NULL;
	}
	rules_generation++;
	settle_graphs(RETIRING_MS);
	FOR_RULES (rule) {
		if (!rule->is_retired || rule->holders)
			continue;
		/* Destroying a context has unloaded the rule's module too. */
		if (!rule->module || !context_is_alive(&rule->identity))
			rule_free(rule);
		else if (is_here(rule))
			*ret += rule->is_unheld = true;
	}
}

static void unload(void)
{
	pause_schedule();
	FOR_RULES (rule) {
		if (!rule->is_unheld || !is_here(rule))
			continue;
		gate_unloads()->under_way++;
		cuda.cuModuleUnload(rule->module);
		gate_unloads()->ended++;
		gate_unloads()->under_way--;
		rule_free(rule);
	}
	pause_cancel();
}

struct error *rules_serve(const struct job *job, uint64_t *ret)
{
	switch (job->request.op) {
	case CHANNEL_STAGE:
		return stage(job, ret);
	case CHANNEL_RETIRE:
		retire(ret);
		return NULL;
	case CHANNEL_UNLOAD:
		unload();
		return NULL;
	default:
		break;
	}
	struct rule *rule = find(job->request.address);
	if (!rule)
		return rule_gone_error();
	if (job->request.op == CHANNEL_FILL)
		return fill(job, rule);
	return job->request.op == CHANNEL_PREPARE ? prepare(rule) : try_out(job, rule);
}

static void switch_rule(struct rule *rule, const struct rule_switch *order)
{
	FOR_RULES (other)
		if (order->state != RULE_IDLE && other != rule && other->function == rule->function)
			put(other, RULE_IDLE);
	put(rule, order->state);
	rule->patch = order->patch;
}

struct error *rules_switch(const struct job *job)
{
	const struct rule_switch *orders = (const void *)job->channel->bytes;
	size_t count = MIN(job->request.length, CHANNEL_CAPACITY(*orders));
	for (size_t i = 0; i < count; i++) {
		if (orders[i].state == RULE_IDLE)
			continue;
		struct rule *rule = find(orders[i].rule);
		if (!rule)
			return rule_gone_error();
		if (!rule->kernel || is_orphan(rule))
			return error_new(ERR_MODULE_GONE,
					 "the program has just unloaded that module; "
					 "list its kernels again");
	}
	if (!job_claim(job))
		return decline("the agent was held up in the driver");
	rules_begin_switch();
	for (size_t i = 0; i < count; i++)
		FOR_RULES (own)
			if (own->id == orders[i].rule)
				switch_rule(own, &orders[i]);
	rules_end_switch();
	return NULL;
}

void rules_report(const struct job *job, uint64_t *ret)
{
	struct rule_report *reports = (void *)job->channel->bytes;
	FOR_RULES (rule) {
		if (*ret == CHANNEL_CAPACITY(*reports))
			break;
		struct rule_report *report = &reports[(*ret)++];
		*report = (struct rule_report){ rule->id,
						rule->state,
						rule->patch,
						(uintptr_t)rule->identity.context,
						(uintptr_t)rule->identity.handle,
						(uintptr_t)rule->kernel,
						rule->launches,
						rule->missed,
						is_orphan(rule),
						rule->is_stuck };
		reason_describe(&rule->miss, report->miss, sizeof report->miss);
	}
}

void rules_resume(void)
{
	FOR_RULES (rule)
		if (rule->state == RULE_PAUSED)
			put(rule, is_orphan(rule) ? RULE_IDLE : RULE_IN_FORCE);
	rules_generation++;
}
