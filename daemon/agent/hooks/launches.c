#include "agent/hooks/launches.h"

#include "agent/hooks/arrivals.h"
#include "agent/hooks/capture.h"
#include "agent/hooks/detour.h"
#include "agent/hooks/laps.h"
#include "agent/hooks/pause.h"
#include "agent/hooks/rules.h"

enum { MOST_ATTRIBUTES = 32 };

/* Each launch call is followed by its _ptsz variant, in which stream 0 is the per-thread stream. */
enum hook { PLAIN, EXTENDED = 2, COOPERATIVE = 4, LAUNCH_HOOKS = 6 };

/* clang-format off */
#define OTHER_HOOKS(X) \
	X(cuFuncSetAttribute, set_attribute, &cuda.cuFuncSetAttribute) \
	X(cuKernelSetAttribute, set_attribute, NULL) X(cuFuncSetCacheConfig, set_attribute, NULL) \
	X(cuLaunch, launch_old, NULL) X(cuLaunchGrid, launch_old, NULL) \
	X(cuLaunchGridAsync, launch_old, NULL) \
	X(cuLaunchCooperativeKernelMultiDevice, launch_on_devices, NULL)
/* clang-format on */

enum {
	LAST_LAUNCH_HOOK = LAUNCH_HOOKS - 1,
#define X(name, handler, bypass) HOOK_##name,
	OTHER_HOOKS(X)
#undef X
		HOOK_COUNT
};

static struct detour hooks[HOOK_COUNT];

struct launch {
	enum hook hook;
	CUlaunchConfig config;
	CUfunction handle;
	void **pointers, **extra;
};

#define ORIGINAL(name, hook) ((__typeof__(name) *)(void (*)(void))hooks[hook].original)

static CUresult pass_on(const struct launch *launch)
{
	const CUlaunchConfig *c = &launch->config;
	switch (launch->hook & ~1U) {
	case PLAIN:
		return ORIGINAL(cuLaunchKernel, launch->hook)(
			launch->handle, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX,
			c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, launch->pointers,
			launch->extra);
	case COOPERATIVE:
		return ORIGINAL(cuLaunchCooperativeKernel,
				launch->hook)(launch->handle, c->gridDimX, c->gridDimY, c->gridDimZ,
					      c->blockDimX, c->blockDimY, c->blockDimZ,
					      c->sharedMemBytes, c->hStream, launch->pointers);
	default:
		return ORIGINAL(cuLaunchKernelEx, launch->hook)(c, launch->handle, launch->pointers,
								launch->extra);
	}
}

static CUstream stream_of(const struct launch *launch)
{
	return !launch->config.hStream && launch->hook % 2 ? CU_STREAM_PER_THREAD
							   : launch->config.hStream;
}

/* Passes on a launch that will run, and times it during a recording. */
static CUresult submit(const struct function *function, CUfunction kernel,
		       const struct launch *launch)
{
	CUlaunchConfig config = launch->config;
	struct lap lap;
	if (!signals.recording)
		return pass_on(launch);
	config.hStream = stream_of(launch);
	recording_enter();
	bool has_lap = lap_begin(function, kernel, &config, &lap);
	CUresult result = pass_on(launch);
	if (has_lap)
		lap_end(&lap, config.hStream, !result);
	recording_leave();
	return result;
}

static bool read_launch(const struct function *function, const struct launch *launch,
			struct launch_values *ret, bool *is_cooperative)
{
	const CUlaunchConfig *c = &launch->config;
	*ret = (struct launch_values){ { c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX,
					 c->blockDimY, c->blockDimZ, c->sharedMemBytes, 1, 1, 1 } };
	*is_cooperative = (launch->hook & ~1U) == COOPERATIVE;
	for (size_t i = 0; c->attrs && i < c->numAttrs; i++) {
		const CUlaunchAttributeValue *value = &c->attrs[i].value;
		if (c->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
			*is_cooperative = value->cooperative;
		if (c->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && value->clusterDim.x)
			memcpy(ret->dimensions + CLUSTER_X, &value->clusterDim,
			       sizeof value->clusterDim);
	}
	return function_read_launch(function, launch->pointers, launch->extra, ret);
}

/*
 * Only cuLaunchKernelEx takes a cluster, so the launch becomes one. Other attributes pass unread.
 */
static void set_cluster(struct launch *launch, const uint32_t *cluster, CUlaunchAttribute *list)
{
	unsigned count = 0;
	for (size_t i = 0; launch->config.attrs && i < launch->config.numAttrs; i++)
		if (launch->config.attrs[i].id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
			list[count++] = launch->config.attrs[i];
	if ((launch->hook & ~1U) == COOPERATIVE)
		list[count++] = (CUlaunchAttribute){ CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
						     .value.cooperative = 1 };
	list[count++] =
		(CUlaunchAttribute){ CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
				     .value.clusterDim = { cluster[0], cluster[1], cluster[2] } };
	launch->hook = EXTENDED + launch->hook % 2;
	launch->config.attrs = list;
	launch->config.numAttrs = count;
}

struct failure {
	const char *clause, *detail;
};

/*
 * Launches the rule's kernel. A launch that the driver refuses has not run, and leaves no error
 * behind.
 */
static struct failure redirect(struct rule *rule, const struct launch *original)
{
	struct launch launch = *original;
	CUlaunchAttribute attributes[MOST_ATTRIBUTES + 2];
	CUlaunchConfig *c = &launch.config;
	struct launch_values old;
	struct reshaped new;
	bool is_cooperative;
	if (!read_launch(rule->function, &launch, &old, &is_cooperative) ||
	    c->numAttrs > MOST_ATTRIBUTES)
		return (struct failure){ "its arguments or attributes are in an unknown form" };
	const char *misfit = rule_fit(rule, &old, is_cooperative, &new);
	if (misfit)
		return (struct failure){ misfit };
	const uint32_t *d = new.dimensions;
	*c = (CUlaunchConfig){ d[GRID_X],  d[GRID_Y],	    d[GRID_Z],	d[BLOCK_X], d[BLOCK_Y],
			       d[BLOCK_Z], d[SHARED_BYTES], c->hStream, c->attrs,   c->numAttrs };
	if (rule_sets_cluster(rule))
		set_cluster(&launch, d + CLUSTER_X, attributes);
	if (rule->shape.has_arguments) {
		launch.pointers = new.pointers;
		launch.extra = NULL;
	}
	launch.handle = rule->kernel;
	rule_carry_attributes(rule);
	CUresult result = submit(rule->function, rule->kernel, &launch);
	return result ? (struct failure){ "the driver refused the new launch", result_name(result) }
		      : (struct failure){ 0 };
}

static void take_sample(struct function *function, const struct launch *launch)
{
	struct launch_values values;
	bool is_cooperative;
	if (read_launch(function, launch, &values, &is_cooperative))
		function_keep_sample(function, &values, is_cooperative);
}

static CUresult follow(struct rule *rule, const struct launch *launch)
{
	rule->launches++;
	struct failure failure = redirect(rule, launch);
	CUresult result = failure.clause ? submit(rule->function, rule->identity.handle, launch)
					 : CUDA_SUCCESS;
	if (failure.clause)
		rule->launches--;
	if (failure.clause && !result) {
		reason_set(&rule->miss, failure.clause, failure.detail);
		rule->missed++;
	}
	rule_release(rule);
	return result;
}

/*
 * The driver's count of open stream captures saves most launches a call of cuStreamIsCapturing. The
 * count may miss captures in a green context, so a launch that may be changed always makes the
 * call.
 */
static bool is_captured(const struct function *function, CUstream stream, bool may_change)
{
	return (may_change || *function->open_captures) && is_capturing(stream);
}

/*
 * A launch is counted before it is made, since a locked instruction after it would wait for its
 * writes to the GPU.
 */
static inline CUresult uncount_if_refused(struct function *function, CUresult result)
{
	if (SELDOM(result))
		function_count(function, -1);
	return result;
}

static CUresult run(const struct function *function, struct rule *rule, const struct launch *launch)
{
	return rule ? follow(rule, launch) : submit(function, function->identity.handle, launch);
}

static bool begin_capture(const struct function *function, const struct rule *rule,
			  const struct launch *launch)
{
	struct launch_values values;
	bool is_cooperative;
	if (!capture_claim(function))
		return false;
	if (!read_launch(function, launch, &values, &is_cooperative) || !capture_wants(&values)) {
		capture_pass();
		return false;
	}
	struct launch_facts facts = facts_of(function, &values);
	facts.is_cooperative = is_cooperative;
	for (size_t i = 0; launch->config.attrs && i < launch->config.numAttrs; i++)
		facts_take_attribute(&facts, launch->config.attrs[i].id,
				     &launch->config.attrs[i].value);
	return capture_begin(&values, &facts, rule);
}

static CUresult run_capturing(const struct function *function, struct rule *rule,
			      const struct launch *launch, CUstream stream)
{
	if (!begin_capture(function, rule, launch))
		return run(function, rule, launch);
	CUresult copying = capture_queue(false, stream), result = run(function, rule, launch);
	capture_end(stream, copying ? copying : result ? result : capture_queue(true, stream));
	return result;
}

static CUresult attend(struct function *function, const struct launch *launch, CUstream stream)
{
	bool wants_capture = function->wants_capture;
	bool may_change =
		function->rule || signals.awaited_list || signals.recording || wants_capture;
	if (is_captured(function, stream, may_change))
		return pass_on(launch);
	if (function->wants_sample)
		take_sample(function, launch);
	if (signals.pauses)
		pause_wait();
	arrival_check(function);
	struct rule *rule = rule_hold(function);
	if (rule && !may_change && is_capturing(stream)) {
		rule_release(rule);
		return pass_on(launch);
	}
	function_count(function, 1);
	return uncount_if_refused(function, wants_capture
						    ? run_capturing(function, rule, launch, stream)
						    : run(function, rule, launch));
}

static CUresult intercept(const struct launch *launch)
{
	CUstream stream = stream_of(launch);
	struct function *function =
		signals.is_forked ? NULL : function_find(launch->handle, stream);
	if (!function)
		return pass_on(launch);
	if (!function_is_ordinary(function))
		return attend(function, launch, stream);
	function_count(function, 1);
	return uncount_if_refused(function, pass_on(launch));
}

/*
 * The driver's own work evicts a hook from the CPU's caches between two launches. So an ordinary
 * launch runs a little straight-line code, and everything else is in a separate function.
 */
#define DEFINE_HOOK(name, call, hook, parameters, in_full, ...)                                    \
	static __attribute__((noinline)) CUresult name##_in_full parameters                        \
	{                                                                                          \
		return in_full;                                                                    \
	}                                                                                          \
	static __attribute__((aligned(CACHE_LINE))) CUresult name parameters                       \
	{                                                                                          \
		struct function *function = function_find_ordinary(f);                             \
		if (SELDOM(!function))                                                             \
			return name##_in_full(__VA_ARGS__);                                        \
		function_count(function, 1);                                                       \
		return uncount_if_refused(function, ORIGINAL(call, hook)(__VA_ARGS__));            \
	}

#define SHAPE                                                                                      \
	unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,              \
		unsigned shared, CUstream stream
#define CONFIG gx, gy, gz, bx, by, bz, shared, stream
#define INTERCEPT(...) intercept(&(struct launch){ __VA_ARGS__ })

/* clang-format off */
#define DEFINE_HOOKS(suffix, own_stream) \
	DEFINE_HOOK(plain##suffix, cuLaunchKernel, PLAIN + (own_stream), \
		    (CUfunction f, SHAPE, void **pointers, void **extra), \
		    INTERCEPT(PLAIN + (own_stream), { CONFIG }, f, pointers, extra), \
		    f, CONFIG, pointers, extra) \
	DEFINE_HOOK(cooperative##suffix, cuLaunchCooperativeKernel, COOPERATIVE + (own_stream), \
		    (CUfunction f, SHAPE, void **pointers), \
		    INTERCEPT(COOPERATIVE + (own_stream), { CONFIG }, f, pointers), \
		    f, CONFIG, pointers) \
	DEFINE_HOOK(extended##suffix, cuLaunchKernelEx, EXTENDED + (own_stream), \
		    (const CUlaunchConfig *config, CUfunction f, void **pointers, void **extra), \
		    config ? INTERCEPT(EXTENDED + (own_stream), *config, f, pointers, extra) \
			   : ORIGINAL(cuLaunchKernelEx, EXTENDED + (own_stream))(config, f, pointers, extra), \
		    config, f, pointers, extra)
/* clang-format on */
DEFINE_HOOKS(, 0)
DEFINE_HOOKS(_ptsz, 1)

static int set_attribute(size_t index, const struct arguments *arguments)
{
	int result = detour_pass_on(&hooks[index], arguments);
	signals.attributes++;
	return result;
}

static void note_old_launch(CUfunction handle)
{
	struct function *function = signals.is_forked ? NULL : function_find(handle, NULL);
	struct rule *rule = function ? rule_hold(function) : NULL;
	if (function) {
		function->has_old_launches = true;
		function_count(function, 1);
	}
	if (rule) {
		reason_set(&rule->miss,
			   "it was launched by a deprecated call, such as cuLaunchGrid", NULL);
		rule->missed++;
	}
	rule_release(rule);
}

static int launch_old(size_t index, const struct arguments *arguments)
{
	int result = detour_pass_on(&hooks[index], arguments);
	if (!result)
		note_old_launch((CUfunction)arguments->values[0]);
	return result;
}

static int launch_on_devices(size_t index, const struct arguments *arguments)
{
	int result = detour_pass_on(&hooks[index], arguments);
	for (unsigned i = 0; !result && i < (unsigned)arguments->values[1]; i++)
		note_old_launch(((const CUDA_LAUNCH_PARAMS *)arguments->values[0])[i].function);
	return result;
}

#define X(name, handler, bypass) DETOUR_HOOK(hook_##name, handler, HOOK_##name)
OTHER_HOOKS(X)
#undef X

#define OWN(function) (driver_call *)(void (*)(void))(function)

static struct detour hooks[HOOK_COUNT] = {
	{ "cuLaunchKernel", OWN(plain), &cuda.cuLaunchKernel },
	{ "cuLaunchKernel_ptsz", OWN(plain_ptsz) },
	{ "cuLaunchKernelEx", OWN(extended), &cuda.cuLaunchKernelEx },
	{ "cuLaunchKernelEx_ptsz", OWN(extended_ptsz) },
	{ "cuLaunchCooperativeKernel", OWN(cooperative) },
	{ "cuLaunchCooperativeKernel_ptsz", OWN(cooperative_ptsz) },
#define X(name, handler, bypass) { #name, hook_##name, bypass },
	OTHER_HOOKS(X)
#undef X
};

const char *launch_hooks_lay(void)
{
	return detours_lay(hooks, HOOK_COUNT);
}
