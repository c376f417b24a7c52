#include "agent/hooks/capture.h"

#include "agent/hooks/frees.h"
#include "agent/hooks/mappings.h"
#include "agent/hooks/pause.h"
#include "cuda/pages.h"

struct capturing capturing;

static CUstreamCaptureMode programs_mode;

bool capture_claim(const struct function *function)
{
	enum capture_state armed = CAPTURE_ARMED;
	if (signals.recording ||
	    !atomic_compare_exchange_strong(&capturing.state, &armed, CAPTURE_TAKING))
		return false;
	if (function == capturing.function &&
	    identity_equal(&function->identity, &capturing.identity))
		return true;
	capture_pass();
	return false;
}

void capture_pass(void)
{
	capturing.state = CAPTURE_ARMED;
}

bool capture_wants(const struct launch_values *launch)
{
	const struct launch_condition *condition = &capturing.order->condition;
	struct reshaped operands;
	const char *fault = shape_evaluate(&condition->operands, launch, &operands);
	bool holds = !fault;
	for (size_t i = 0; holds && i < condition->operands.argument_count / 2; i++) {
		int64_t left = (int64_t)operands.values[2 * i],
			right = (int64_t)operands.values[2 * i + 1];
		holds = condition->holds_when[i % MOST_COMPARISONS] & (left < right   ? WHEN_LESS
								       : left > right ? WHEN_GREATER
										      : WHEN_EQUAL);
	}
	if (fault)
		reason_set(&capturing.obstacle, fault, NULL);
	capturing.unmet += !holds;
	return holds;
}

struct launch_facts facts_of(const struct function *function, const struct launch_values *launch)
{
	struct launch_facts facts = { .carveout = -1 };
	CUfunction handle = function->identity.handle;
	memcpy(facts.dimensions, launch->dimensions, sizeof facts.dimensions);
	for (int i = 0; i < 3; i++)
		cuda.cuFuncGetAttribute((int *)&facts.function_cluster[i],
					CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i, handle);
	cuda.cuFuncGetAttribute((int *)&facts.cluster_policy,
				CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, handle);
	cuda.cuFuncGetAttribute(&facts.carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
				handle);
	return facts;
}

void facts_take_attribute(struct launch_facts *facts, CUlaunchAttributeID id,
			  const CUlaunchAttributeValue *value)
{
	if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
		facts->has_cluster = value->clusterDim.x != 0;
	if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE &&
	    value->clusterSchedulingPolicyPreference)
		facts->cluster_policy = value->clusterSchedulingPolicyPreference;
	if (id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
		facts->carveout = (int32_t)value->sharedMemCarveout;
}

/*
 * Merges overlapping regions. Adjacent regions stay apart, since a copy cannot span two
 * allocations.
 */
static enum capture_state add_region(struct span region)
{
	struct capture_report *report = capturing.report;
	struct span *regions = report->regions;
	size_t first = report->region_count;
	while (first && regions[first - 1].end > region.start)
		first--;
	size_t last = first;
	for (; last < report->region_count && regions[last].start < region.end; last++)
		region = (struct span){ MIN(region.start, regions[last].start),
					MAX(region.end, regions[last].end) };
	if (last == first && report->region_count == MOST_REGIONS_CAPTURED)
		return CAPTURE_TOO_LARGE;
	memmove(regions + first + 1, regions + last,
		(report->region_count - last) * sizeof *regions);
	regions[first] = region;
	report->region_count += 1 - (last - first);
	return CAPTURE_TAKING;
}

static enum capture_state add_pointer(uint64_t address, CUdevice device)
{
	struct gpu_mapping mapping;
	bool is_cut = false;
	if (!may_be_address(address) || !mapping_at(address, &mapping) ||
	    mapping_is_barred(address))
		return CAPTURE_TAKING;
	if (mapping.device >= 0 && mapping.device != device)
		return CAPTURE_HAS_PEERS;
	struct span extent = mapping_extent(&mapping, address, capturing.order, &is_cut);
	capturing.report->is_cut |= is_cut;
	return add_region(extent);
}

/*
 * Scans the arguments for pointers. A tensor map starts with its address, so the scan finds that
 * too.
 */
static enum capture_state find_regions(void)
{
	const struct capture_order *order = capturing.order;
	struct capture_report *report = capturing.report;
	enum capture_state state = CAPTURE_TAKING;
	CUdevice device = 0;
	uint64_t word;
	cuda.cuCtxGetDevice(&device);
	for (size_t at = 0; state == CAPTURE_TAKING && at + sizeof word <= report->argument_size;
	     at += sizeof(uint32_t)) {
		memcpy(&word, report->arguments + at, sizeof word);
		state = add_pointer(word, device);
	}
	for (size_t i = 0; state == CAPTURE_TAKING && i < order->extra_count; i++)
		state = order->extras[i].end ? add_region(order->extras[i])
					     : add_pointer(order->extras[i].start, device);
	for (size_t i = 0; i < report->region_count; i++)
		report->bytes += report->regions[i].end - report->regions[i].start;
	return state == CAPTURE_TAKING && report->bytes > order->most_bytes ? CAPTURE_TOO_LARGE
									    : state;
}

static enum capture_state fail(const char *clause, CUresult result)
{
	reason_set(&capturing.obstacle, clause, result_name(result));
	return CAPTURE_FAILED;
}

static enum capture_state map_copy(void)
{
	struct capture_report *report = capturing.report;
	size_t available = 0, total;
	capturing.copy_size = (2 * report->bytes / CAPTURE_PAGE + 1) * CAPTURE_PAGE;
	cuda.cuMemGetInfo_v2(&available, &total);
	report->free_bytes = available;
	if (available < capturing.copy_size + capturing.order->spare_bytes)
		return CAPTURE_NO_ROOM;
	pause_schedule_from_hook();
	CUresult result = pages_map(&capturing.copy, capturing.copy_size);
	pause_cancel();
	if (result)
		return fail("the driver gives no memory for its copy", result);
	CUdeviceptr to = capturing.copy;
	for (size_t i = 0; i < 2 * (size_t)report->region_count; i++) {
		const struct span *region = &report->regions[i % report->region_count];
		capturing.copies[i] =
			(struct twin_copy){ to, region->start, region->end - region->start };
		to += capturing.copies[i].size;
	}
	return CAPTURE_TAKING;
}

static void leave(enum capture_state state)
{
	CUcontext context;
	frees_resume();
	cuda.cuThreadExchangeStreamCaptureMode(&programs_mode);
	cuda.cuCtxPopCurrent_v2(&context);
	capturing.function->wants_capture = false;
	capturing.state = state;
}

bool capture_begin(const struct launch_values *launch, const struct launch_facts *facts,
		   const struct rule *rule)
{
	struct capture_report *report = capturing.report;
	if (!frees_stop() || cuda.cuCtxPushCurrent_v2(capturing.identity.context)) {
		reason_set(&capturing.obstacle, "another thread was freeing GPU memory", NULL);
		frees_resume();
		capture_pass();
		return false;
	}
	programs_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	cuda.cuThreadExchangeStreamCaptureMode(&programs_mode);
	report->launch = *facts;
	report->argument_size = capturing.function->parameter_size;
	launch_pack(launch, report->arguments);
	if (rule) {
		report->patch = rule->patch;
		report->shape = rule->shape;
	}
	enum capture_state state = find_regions();
	if (state == CAPTURE_TAKING)
		state = map_copy();
	if (state != CAPTURE_TAKING)
		leave(state);
	return state == CAPTURE_TAKING;
}

CUresult capture_queue(bool after, CUstream stream)
{
	size_t count = capturing.report->region_count;
	const struct twin_copy *copies = capturing.copies + after * count;
	for (size_t i = 0; i < count; i++)
		CUDA_CHECK(cuda.cuMemcpyDtoDAsync_v2(copies[i].to, copies[i].from, copies[i].size,
						     stream));
	return CUDA_SUCCESS;
}

/*
 * Some copies may be queued even after a failure, so the state shows a failure only once they end.
 */
void capture_end(CUstream stream, CUresult result)
{
	struct capture_report *report = capturing.report;
	CUresult recording = cuda.cuEventRecord(capturing.done, stream);
	report->state = result || recording
				? fail("the driver has refused the launch or its copies",
				       result ? result : recording)
				: CAPTURE_DONE;
	frees_guard(report->regions, report->region_count, capturing.done);
	leave(CAPTURE_QUEUED);
}
