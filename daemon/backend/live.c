#include "backend/live.h"

#include "backend/agent.h"
#include "backend/helper.h"
#include "backend/link.h"
#include "backend/reserve.h"

enum { UNLOAD_WAIT_MS = 1000, RETRY_AGENT_MS = 5000 };

struct live {
	struct backend backend;
	struct link link;
	struct helper evictor;
	struct agent agent;
	atomic_bool fast;
	pid_t pid;
	uint64_t start_time;
	int32_t linger_ms;
	uint32_t reserve_mib;
	uint64_t stacks[WIRE_MAX_DEVICES]; /* 0 while unknown */
};

static struct live *from(struct backend *backend)
{
	return (struct live *)backend;
}

static struct error *claim(struct live *live)
{
	struct wire_reply reply;
	struct wire_request request = { .op = WIRE_OPEN,
					.pid = live->pid,
					.start_time = live->start_time };
	return link_call(&live->link, request, 0, &reply);
}

/* A worker that ended with the debugger released has done no harm, and is replaced. */
static struct error *revive(struct live *live)
{
	struct link *link = &live->link;
	if (!link_is_down(link))
		return NULL;
	if (link->status->held || link->status->target_gone)
		return link_down_error(link);
	TRY(link_restart(link));
	return claim(live);
}

static struct error *take_debugger(struct live *live, struct wire_reply *reply)
{
	TRY(revive(live));
	if (!live->link.status->held)
		TRY(reserve_check(live->link.status, live->reserve_mib));
	return link_call(&live->link, (struct wire_request){ .op = WIRE_BEGIN }, 0, reply);
}

static struct error *live_begin(struct backend *backend, const struct module_info **modules,
				size_t *count)
{
	struct live *live = from(backend);
	struct channel *channel = live->agent.channel;
	struct wire_reply reply = { 0 };
	/* An attach in the midst of an unload is a race in the driver. */
	for (int i = 0; channel && channel->unloading && i < UNLOAD_WAIT_MS; i++)
		sleep_ms(1);
	unsigned loads = channel ? channel->loads : 0, unloads = channel ? channel->unloads : 0;
	TRY(take_debugger(live, &reply));
	if (channel) {
		channel->loads_known = loads;
		channel->unloads_known = unloads;
	}
	*modules = (void *)live->link.data;
	*count = reply.count;
	return NULL;
}

static void live_end(struct backend *backend)
{
	struct live *live = from(backend);
	link_send(&live->link,
		  (struct wire_request){ .op = WIRE_END, .linger_ms = live->linger_ms });
	link_trim(&live->link);
}

static struct error *live_image(struct backend *backend, uint64_t module, bool relocated,
				struct bytes *ret)
{
	struct link *link = &from(backend)->link;
	struct wire_reply reply;
	TRY(link_call(link,
		      (struct wire_request){
			      .op = WIRE_IMAGE, .unit.module = module, .relocated = relocated },
		      0, &reply));
	*ret = (struct bytes){ link->data, reply.count };
	return NULL;
}

static struct error *live_read(struct backend *backend, const struct code_unit *unit,
			       enum code_source source, uint8_t *ret)
{
	struct link *link = &from(backend)->link;
	struct wire_reply reply;
	TRY(link_call(link,
		      (struct wire_request){ .op = WIRE_READ, .unit = *unit, .source = source }, 0,
		      &reply));
	memcpy(ret, link->data, unit->size);
	return NULL;
}

static struct error *pack_commit(const struct commit *commit, uint8_t *out)
{
	size_t size = commit->keep_out_count * sizeof(struct span) +
		      commit->gate_count * sizeof(struct gate);
	for (size_t i = 0; i < commit->write_count; i++)
		size += sizeof(struct wire_write) + 2 * commit->writes[i].size;
	for (size_t i = 0; i < commit->arena_write_count; i++)
		size += sizeof(struct arena_write) + commit->arena_writes[i].size;
	if (size > WIRE_DATA_SIZE)
		return error_new(ERR_LIMIT, "the change is too large for one write; split it");
	for (size_t i = 0; i < commit->gate_count; i++)
		out = mempcpy(out, &commit->gates[i], sizeof(struct gate));
	for (size_t i = 0; i < commit->write_count; i++) {
		const struct code_write *write = &commit->writes[i];
		struct wire_write packed = { write->unit, write->offset, write->size };
		out = mempcpy(out, &packed, sizeof packed);
	}
	for (size_t i = 0; i < commit->keep_out_count; i++)
		out = mempcpy(out, &commit->keep_out[i], sizeof(struct span));
	for (size_t i = 0; i < commit->arena_write_count; i++)
		out = mempcpy(out, &commit->arena_writes[i], sizeof(struct arena_write));
	for (size_t i = 0; i < commit->write_count; i++) {
		out = mempcpy(out, commit->writes[i].before, commit->writes[i].size);
		out = mempcpy(out, commit->writes[i].after, commit->writes[i].size);
	}
	for (size_t i = 0; i < commit->arena_write_count; i++)
		out = mempcpy(out, commit->arena_writes[i].bytes, commit->arena_writes[i].size);
	return NULL;
}

static struct error *live_commit(struct backend *backend, const struct commit *commit,
				 struct commit_result *ret)
{
	struct link *link = &from(backend)->link;
	struct wire_reply reply = { 0 };
	TRY(link_settle(link));
	TRY(pack_commit(commit, link->data));
	struct wire_request request = {
		.op = WIRE_COMMIT,
		.count = (uint32_t)commit->write_count,
		.span_count = (uint32_t)commit->keep_out_count,
		.arena_count = (uint32_t)commit->arena_write_count,
		.timeout_ms = commit->timeout_ms,
		.gate_count = (uint32_t)commit->gate_count,
		.unsuspended = commit->unsuspended,
		.drain = commit->drain,
	};
	/* A gate's wait has up to three stages. */
	struct error *err = link_call(link, request,
				      (commit->gate_count ? 3. : 1.) * commit->timeout_ms, &reply);
	*ret = reply.commit;
	if (err && (link->reply_owed || (err->code == ERR_DRIVER && link_is_down(link)))) {
		err->code = ERR_STATE_UNKNOWN;
		return error_prefix(err, "all or none of the change will be in place (cudaliv "
					 "patches tells which): ");
	}
	return err;
}

static struct error *live_allocate(struct backend *backend, struct arena *arena)
{
	struct live *live = from(backend);
	struct wire_reply reply;
	struct wire_request request = { .op = WIRE_ALLOCATE, .arena = *arena };
	TRY(revive(live));
	struct error *err = link_call(&live->link, request, 0, &reply);
	live_end(backend);
	if (!err)
		*arena = reply.arena;
	return err;
}

static struct error *live_owns(struct backend *backend, const struct arena *arena, bool *ret)
{
	struct wire_reply reply;
	TRY(link_call(&from(backend)->link,
		      (struct wire_request){ .op = WIRE_OWNS, .arena = *arena }, 0, &reply));
	*ret = reply.count;
	return NULL;
}

static struct error *visit(struct live *live, uint32_t device, size_t image_size)
{
	struct wire_reply reply;
	struct wire_request request = { .op = WIRE_VISIT,
					.device = device,
					.count = (uint32_t)image_size };
	struct error *err = link_call(&live->link, request, 0, &reply);
	live_end(&live->backend);
	if (!err)
		live->stacks[device % WIRE_MAX_DEVICES] = reply.count;
	return err;
}

/* Asked only once, since it costs a hold. */
static struct error *live_stack(struct backend *backend, uint32_t device, uint64_t *ret)
{
	struct live *live = from(backend);
	if (!live->stacks[device % WIRE_MAX_DEVICES])
		TRY(visit(live, device, 0));
	*ret = live->stacks[device % WIRE_MAX_DEVICES];
	return NULL;
}

static struct error *check_can_load(struct live *live)
{
	const struct running_grid *grids;
	size_t count;
	TRY(live_survey(live, &grids, &count));
	return count ? error_new(ERR_BUSY,
				 "a kernel keeps running, and loading a module would wait for it")
		     : NULL;
}

static struct error *live_load(struct backend *backend, uint32_t device, const struct bytes *image,
			       const char *kernel)
{
	struct live *live = from(backend);
	TRY(check_can_load(live));
	memcpy(mempcpy(live->link.data, image->data, image->size), kernel, strlen(kernel) + 1);
	return visit(live, device, image->size);
}

static void live_destroy(struct backend *backend)
{
	struct live *live = from(backend);
	helper_stop(&live->evictor);
	agent_close(&live->agent);
	link_close(&live->link);
	free(live);
}

static const struct backend_ops live_ops = {
	.begin = live_begin,
	.end = live_end,
	.image = live_image,
	.read = live_read,
	.commit = live_commit,
	.allocate = live_allocate,
	.owns = live_owns,
	.destroy = live_destroy,
	.stack = live_stack,
	.load = live_load,
};

struct error *live_open(pid_t pid, uint64_t start_time, struct live **ret)
{
	struct live *live = xcalloc(1, sizeof *live);
	live->backend = (struct backend){ &live_ops, .reserved_tail = INSTRUCTION_SIZE };
	live->pid = pid;
	live->start_time = start_time;
	live->reserve_mib = DEFAULT_RESERVE_MIB;
	struct error *err = link_open(&live->link);
	if (!err)
		err = claim(live);
	if (err)
		live_destroy(&live->backend);
	else
		*ret = live;
	return err;
}

struct backend *live_backend(struct live *live)
{
	return &live->backend;
}

struct link *live_link(struct live *live)
{
	return &live->link;
}

static struct error *prepare_for_loading(struct live *live)
{
	struct wire_reply reply;
	struct error *err = take_debugger(live, &reply);
	if (!err)
		err = check_can_load(live);
	live_end(&live->backend);
	return err ? err : live_release(live);
}

struct error *live_open_agent(struct live *live)
{
	live->fast = false;
	TRY(revive(live));
	return agent_open(&live->agent, &live->link, live->pid);
}

struct error *live_start_agent(struct live *live, struct error *err)
{
	double elapsed_ms;
	if (!err)
		err = prepare_for_loading(live);
	if (!err)
		err = agent_ask_all(&live->agent, CHANNEL_START, &elapsed_ms);
	if (err)
		agent_close(&live->agent);
	live->fast = !err;
	return err;
}

struct backend *live_fast_backend(struct live *live)
{
	double failed_at = live->agent.failed_at;
	/* Each hold costs memory, so one that the agent's failure has led to is kept for a while.
	 */
	if (!live->fast ||
	    (live->link.status->held &&
	     (live->linger_ms < 0 || (failed_at && now_ms() < failed_at + RETRY_AGENT_MS))))
		return NULL;
	autofree struct error *err = live_release(live);
	return err ? NULL : &live->agent.backend;
}

void live_set_linger(struct live *live, int32_t linger_ms)
{
	live->linger_ms = linger_ms;
}

void live_set_reserve(struct live *live, uint32_t reserve_mib)
{
	live->reserve_mib = reserve_mib;
}

uint64_t live_gpu(const struct live *live)
{
	const struct gpu_id *gpu = wire_first_gpu(live->link.status);
	uint64_t number;
	if (!gpu)
		return 0;
	memcpy(&number, gpu->uuid, sizeof number);
	return number | 1;
}

struct live_state live_state(const struct live *live)
{
	const struct wire_status *status = live->link.status;
	bool down = link_is_down(&live->link);
	struct live_state state = {
		.worker = down ? 0 : live->link.pid,
		.holds = status->holds,
		.fast = live->fast,
		.fault = status->faulted ? &status->fault : NULL,
	};
	if (status->target_gone)
		state.condition = LIVE_EXITED;
	else if (status->held)
		state.condition = down ? LIVE_WORKER_LOST : LIVE_HELD;
	return state;
}

struct error *live_release(struct live *live)
{
	struct wire_reply reply;
	if (!live->link.status->held)
		return NULL;
	struct error *err =
		link_call(&live->link, (struct wire_request){ .op = WIRE_RELEASE }, 0, &reply);
	if (err && err->code == ERR_EXITED)
		free(TAKE(err));
	return err;
}

struct error *live_survey(struct live *live, const struct running_grid **grids, size_t *count)
{
	struct wire_reply reply;
	TRY(link_call(&live->link, (struct wire_request){ .op = WIRE_SURVEY }, 0, &reply));
	*grids = (void *)live->link.data;
	*count = reply.count;
	return NULL;
}

/* A command of one request. */
static struct error *ask_debugger(struct live *live, enum wire_op op, double *elapsed_ms)
{
	struct wire_reply reply = { 0 };
	struct error *err = take_debugger(live, &reply);
	if (!err)
		err = link_call(&live->link, (struct wire_request){ .op = op }, 0, &reply);
	live_end(&live->backend);
	*elapsed_ms = reply.elapsed_ms;
	return err;
}

struct error *live_look_for_fault(struct live *live)
{
	double elapsed_ms;
	bool held = live->link.status->held;
	struct error *err = ask_debugger(live, WIRE_FIND_FAULT, &elapsed_ms);
	return held ? err : error_first(err, live_release(live));
}

static struct error *flush_by_eviction(struct live *live, enum helper_op op, double *elapsed_ms)
{
	const struct wire_status *status = live->link.status;
	if (status->target_gone)
		return link_down_error(&live->link);
	if (!status->devices)
		return error_new(
			ERR_NOT_LOADED,
			"the program had no code on any GPU when last seen; use --method suspend");
	*elapsed_ms = 0;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++) {
		struct helper_request request = { op };
		struct helper_reply reply;
		if (!(status->devices >> device & 1))
			continue;
		TRY(wire_find_gpu(status, device, &request.gpu));
		TRY(helper_call(&live->evictor, request, &reply));
		*elapsed_ms += reply.elapsed_ms;
	}
	return NULL;
}

static struct error *flush_by_agent(struct live *live, bool straight, double *elapsed_ms)
{
	if (!live->fast)
		return decline("no agent runs in the program; run cudaliv attach --fast");
	if (straight && !live->agent.has_straight) {
		TRY(prepare_for_loading(live));
		TRY(agent_ask_all(&live->agent, CHANNEL_LOAD_STRAIGHT, elapsed_ms));
		live->agent.has_straight = true;
	}
	return error_prefix(agent_ask_all(&live->agent, straight ? CHANNEL_STRAIGHT : CHANNEL_WRITE,
					  elapsed_ms),
			    "use --method suspend, since ");
}

struct error *live_flush(struct live *live, enum flush_method *method, double *elapsed_ms)
{
	if (*method >= FLUSH_AGENT)
		return flush_by_agent(live, *method == FLUSH_AGENT_STRAIGHT, elapsed_ms);
	if (*method == FLUSH_CHEAPEST && live->fast) {
		autofree struct error *declined = flush_by_agent(live, false, elapsed_ms);
		*method = declined ? FLUSH_CHEAPEST : FLUSH_AGENT;
		if (!declined)
			return NULL;
	}
	/* A new evictor costs more than an attach, and takes GPU memory that the program may need.
	 */
	if (*method == FLUSH_CHEAPEST)
		*method = helper_running(&live->evictor) ? FLUSH_INVALIDATE : FLUSH_SUSPEND;
	if (*method == FLUSH_SUSPEND)
		return ask_debugger(live, WIRE_FLUSH, elapsed_ms);
	return flush_by_eviction(live,
				 *method == FLUSH_INVALIDATE ? HELPER_INVALIDATE : HELPER_STRAIGHT,
				 elapsed_ms);
}

struct error *live_diagnose(pid_t pid, struct finding **ret, size_t *count)
{
	CLEANUP(link_close) struct link link = { 0 };
	struct wire_reply reply;
	TRY(link_open(&link));
	TRY(link_call(&link, (struct wire_request){ .op = WIRE_DIAGNOSE, .pid = pid }, 0, &reply));
	*count = reply.count;
	*ret = xmemdup(link.data, reply.count * sizeof **ret);
	return NULL;
}
