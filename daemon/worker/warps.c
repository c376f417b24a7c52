#include "worker/warps.h"

#include "worker/libcuda.h"
#include "worker/session.h"

/* The driver's packed snapshot: device, SMs, warps and lanes, each followed by its attributes. */
struct snapshot {
	CUDBGDeviceInfoSizes sizes;
	const uint8_t *at, *end;
	bool broken;
};

static const uint8_t *take(struct snapshot *snapshot, size_t size, void *copy, size_t copy_size)
{
	const uint8_t *start = snapshot->at;
	snapshot->broken |= size > (size_t)(snapshot->end - start) || copy_size > size;
	if (snapshot->broken)
		return NULL;
	if (copy)
		memcpy(copy, start, copy_size);
	snapshot->at += size;
	return start;
}

static void take_attributes(struct snapshot *snapshot, uint32_t flags, const void *size_table,
			    const uint8_t *found[32])
{
	uint32_t sizes[32];
	memcpy(sizes, size_table, sizeof sizes);
	for (int i = 0; i < 32; i++)
		found[i] = flags >> i & 1 ? take(snapshot, sizes[i], NULL, 0) : NULL;
}

/* A mask that is absent has every bit set. */
static bool in_mask(const uint8_t *mask, uint32_t bit)
{
	return !mask || mask[bit / 8] >> bit % 8 & 1;
}

static struct triple triple_of(CuDim3 dimensions)
{
	return (struct triple){ dimensions.x, dimensions.y, dimensions.z };
}

/* `thread` arrives with the warp's device, SM and slot set. */
static void walk_warp(struct snapshot *snapshot, struct thread thread, thread_visitor *visit,
		      void *context)
{
	const CUDBGDeviceInfoSizes *sizes = &snapshot->sizes;
	const uint8_t *attributes[32], *lane_attributes[32];
	CUDBGWarpInfo warp = { 0 };
	take(snapshot, sizes->warpInfoSize, &warp, sizeof warp);
	take_attributes(snapshot, warp.warpAttributeFlags, sizes->warpInfoAttributeSizes,
			attributes);
	thread.grid = warp.gridId;
	bool has_exception = attributes[CUDBG_WARP_ATTRIBUTE_EXCEPTION],
	     is_broken = thread.has_trapped;
	if (has_exception && attributes[CUDBG_WARP_ATTRIBUTE_ERRORPC])
		memcpy(&thread.error_pc, attributes[CUDBG_WARP_ATTRIBUTE_ERRORPC],
		       sizeof thread.error_pc);
	thread.block = triple_of(warp.blockIdx);
	thread.first_thread = triple_of(warp.baseThreadIdx);
	for (uint32_t index = 0; index < CUDBG_MAX_LANES; index++) {
		CUDBGLaneInfo lane = { 0 };
		if (!(warp.validLanes >> index & 1) ||
		    !in_mask(attributes[CUDBG_WARP_ATTRIBUTE_LANE_UPDATE_MASK], index))
			continue;
		take(snapshot, sizes->laneInfoSize, &lane, sizeof lane);
		if (attributes[CUDBG_WARP_ATTRIBUTE_LANE_ATTRIBUTES]) {
			uint32_t flags = 0;
			take(snapshot, sizeof flags, &flags, sizeof flags);
			take_attributes(snapshot, flags, sizes->laneInfoAttributeSizes,
					lane_attributes);
		}
		thread.has_trapped = is_broken && !has_exception && warp.activeLanes >> index & 1;
		thread.faulted = has_exception || thread.has_trapped;
		thread.pc = lane.virtualPC;
		thread.lane = index;
		visit(context, &thread);
	}
}

static void walk_sm(struct snapshot *snapshot, struct thread thread, thread_visitor *visit,
		    void *context)
{
	const uint8_t *attributes[32];
	CUDBGSMInfo sm = { 0 };
	take(snapshot, snapshot->sizes.smInfoSize, &sm, sizeof sm);
	take_attributes(snapshot, sm.smAttributeFlags, snapshot->sizes.smInfoAttributeSizes,
			attributes);
	for (thread.slot = 0; thread.slot < CUDBG_MAX_WARPS; thread.slot++)
		if (sm.warpValidMask >> thread.slot & 1 &&
		    in_mask(attributes[CUDBG_SM_ATTRIBUTE_WARP_UPDATE_MASK], thread.slot)) {
			thread.has_trapped = sm.warpBrokenMask >> thread.slot & 1;
			walk_warp(snapshot, thread, visit, context);
		}
}

/*
 * Each device's snapshot is cached, since a second query in one suspension gives only what has
 * changed, even if a full response is asked for.
 */
static struct bytes fetched[WIRE_MAX_DEVICES];

void warps_forget(uint32_t device)
{
	bytes_free(&fetched[device]);
}

static struct error *fetch(uint32_t device, uint32_t capacity)
{
	autofree uint8_t *buffer = xrealloc(NULL, capacity);
	uint32_t length;
	TRY(api_error(session.api->getDeviceInfo(device, CUDBG_RESPONSE_TYPE_FULL, buffer, capacity,
						 &length),
		      "getDeviceInfo"));
	fetched[device] = (struct bytes){ TAKE(buffer), MIN(length, capacity) };
	return NULL;
}

static struct error *walk_device(uint32_t device, thread_visitor *visit, void *context)
{
	struct snapshot snapshot = { 0 };
	uint32_t sm_count;
	TRY(api_error(session.api->getNumSMs(device, &sm_count), "getNumSMs"));
	TRY(api_error(session.api->getDeviceInfoSizes(device, &snapshot.sizes),
		      "getDeviceInfoSizes"));
	if (!fetched[device].data)
		TRY(fetch(device, snapshot.sizes.requiredBufferSize));
	snapshot.at = fetched[device].data;
	snapshot.end = snapshot.at + fetched[device].size;

	const uint8_t *attributes[32];
	CUDBGDeviceInfo info = { 0 };
	take(&snapshot, snapshot.sizes.deviceInfoSize, &info, sizeof info);
	take_attributes(&snapshot, info.deviceAttributeFlags,
			snapshot.sizes.deviceInfoAttributeSizes, attributes);
	for (uint32_t sm = 0; sm < sm_count; sm++)
		if (in_mask(attributes[CUDBG_DEVICE_ATTRIBUTE_SM_ACTIVE_MASK], sm) &&
		    in_mask(attributes[CUDBG_DEVICE_ATTRIBUTE_SM_UPDATE_MASK], sm))
			walk_sm(&snapshot, (struct thread){ .device = device, .sm = sm }, visit,
				context);
	if (snapshot.broken || info.responseType != CUDBG_RESPONSE_TYPE_FULL)
		return error_new(ERR_DRIVER, "this driver's list of warps has an unknown layout; "
					     "--now writes without it");
	return NULL;
}

struct error *warps_walk(thread_visitor *visit, void *context)
{
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++)
		if (session.suspended >> device & 1)
			TRY(walk_device(device, visit, context));
	return NULL;
}

struct search {
	const struct span *spans;
	size_t count;
	uint64_t last_pc, found;
};

static void match_spans(void *context, const struct thread *thread)
{
	struct search *search = context;
	uint64_t pc = thread->pc;
	for (size_t i = 0; pc != search->last_pc && i < search->count; i++)
		if (pc >= search->spans[i].start && pc < search->spans[i].end)
			search->found = pc;
	search->last_pc = pc;
}

struct error *warps_find_inside(const struct span *spans, size_t count, uint64_t *ret)
{
	struct search search = { .spans = spans, .count = count };
	if (count)
		TRY(warps_walk(match_spans, &search));
	*ret = search.found;
	return NULL;
}

struct grid_list {
	struct running_grid *grids;
	size_t count;
};

static void collect_grid(void *context, const struct thread *thread)
{
	struct grid_list *list = context;
	for (size_t i = 0; i < list->count; i++)
		if (list->grids[i].id == thread->grid && list->grids[i].device == thread->device)
			return;
	*APPEND(list->grids, list->count) =
		(struct running_grid){ thread->grid, thread->pc, thread->device };
}

struct error *warps_list_grids(struct running_grid **ret, size_t *count)
{
	struct grid_list list = { 0 };
	struct error *err = warps_walk(collect_grid, &list);
	*ret = list.grids;
	*count = list.count;
	return err;
}

struct launch_info warps_describe_launch(uint32_t device, uint64_t grid)
{
	/*
	 * The successor of getGridInfo120 came with CUDA 12.7, and adds nothing that is needed
	 * here.
	 */
	CUDBGGridInfo120 info = { 0 };
	session.api->getGridInfo120(device, grid, &info);
	return (struct launch_info){ grid,
				     device,
				     session_ordinal(device),
				     info.functionEntry,
				     triple_of(info.gridDim),
				     triple_of(info.blockDim) };
}

struct warp_list {
	struct warp_state *items;
	size_t count, warp_start; /* the current warp's entries start at warp_start */
};

static struct launch_info launch_of(const struct warp_list *list, const struct thread *thread)
{
	for (size_t i = list->count; i--;)
		if (list->items[i].launch.grid == thread->grid &&
		    list->items[i].launch.device == thread->device)
			return list->items[i].launch;
	return warps_describe_launch(thread->device, thread->grid);
}

static struct warp_state state_of(const struct thread *thread, struct launch_info launch)
{
	return (struct warp_state){ launch,
				    thread->error_pc ? thread->error_pc : thread->pc,
				    thread->block,
				    thread->first_thread,
				    thread->sm,
				    thread->slot,
				    .suspension = session.resumptions,
				    .faulted = thread->faulted };
}

struct warp_state warps_describe(const struct thread *thread)
{
	return state_of(thread, warps_describe_launch(thread->device, thread->grid));
}

static void collect_warp(void *context, const struct thread *thread)
{
	struct warp_list *list = context;
	struct warp_state *state = &list->items[list->warp_start];
	if (list->count && (state->launch.device != thread->device || state->sm != thread->sm ||
			    state->slot != thread->slot))
		state = &list->items[list->warp_start = list->count];
	while (state < list->items + list->count &&
	       state->pc != (thread->error_pc ? thread->error_pc : thread->pc))
		state++;
	if (state == list->items + list->count) {
		*state = state_of(thread, launch_of(list, thread));
		list->count++;
	}
	state->lanes |= UINT32_C(1) << thread->lane;
}

struct error *warps_list(struct warp_state *list, uint64_t *count)
{
	struct warp_list found = { list };
	TRY(warps_walk(collect_warp, &found));
	const struct gpu_fault *fault = &session.status->fault;
	const struct warp_state *own = &fault->warp;
	bool is_remembered = session.status->faulted && own->lanes;
	*count = 0;
	/* Once the program has had its error, the warps are gone, or in fault_repeat()'s loop. */
	for (const struct warp_state *warp = list; warp < list + found.count; warp++)
		if (!is_remembered || warp->launch.device != own->launch.device ||
		    (own->suspension == session.resumptions &&
		     (warp->sm != own->sm || warp->slot != own->slot)))
			list[(*count)++] = *warp;
	if (is_remembered)
		list[(*count)++] = *own;
	return NULL;
}
