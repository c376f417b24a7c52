#include "backend/live.h"

#include "backend/agent_code.h"
#include "backend/agent_data.h"
#include "backend/agent_rules.h"
#include "backend/debugger.h"
#include "backend/layout.h"
#include "backend/reserve.h"
#include "backend/routes.h"

struct error *live_open(pid_t pid, uint64_t start_time, struct live **ret)
{
	struct live *live = xcalloc(1, sizeof *live);
	live->backend = (struct backend){ &live_ops, .reserved_tail = INSTRUCTION_SIZE };
	live->pid = pid;
	live->start_time = start_time;
	live->reserve_mib = DEFAULT_RESERVE_MIB;
	struct error *err = link_open(&live->link);
	if (!err)
		err = link_claim(&live->link, pid, start_time);
	if (err)
		live_ops.destroy(&live->backend);
	else
		*ret = live;
	return err;
}

struct backend *live_backend(struct live *live)
{
	return &live->backend;
}

pid_t live_pid(const struct live *live)
{
	return live->pid;
}

struct error *live_start_agent(struct live *live)
{
	struct walk walk = { live->pid, live->link.status->libcuda };
	if (live->has_agent)
		return NULL;
	TRY(route_revive(live));
	TRY(layout_find(&walk, live->link.status, live->reserve_mib));
	TRY(agent_open(&live->agent, &live->link, &walk));
	free(agent_hook_launches(&live->agent));
	live->has_agent = true;
	return NULL;
}

void live_stop_agent(struct live *live)
{
	live->has_agent = live->backend.lists_placements = live->recorder.has_cupti = false;
	live->recorder.owner = NULL;
	agent_close(&live->agent);
}

struct error *live_learn_layout(struct live *live)
{
	return layout_learn_anew(&(struct walk){ live->pid, live->link.status->libcuda },
				 live->link.status, live->reserve_mib);
}

void live_distrust_layout(const struct live *live)
{
	layout_distrust(&(struct walk){ live->pid, live->link.status->libcuda });
}

struct error *live_prepare_agent(struct live *live)
{
	if (!live->has_agent)
		return NULL;
	TRY(agent_list(&live->agent, true, &(struct module_list){ 0 }));
	return agent_load_kernels(&live->agent);
}

void live_end_request(struct live *live)
{
	live->used_debugger = live->shuns_debugger = false;
	free(TAKE(live->declined));
}

struct live_report live_report(const struct live *live)
{
	return (struct live_report){ live->has_agent && !live->used_debugger ? ROUTE_AGENT
									     : ROUTE_DEBUGGER,
				     live->declined };
}

void live_set_linger(struct live *live, int32_t linger_ms)
{
	bool ends_hold = live->linger_ms < 0 && linger_ms >= 0;
	live->linger_ms = linger_ms;
	if (live->link.status->held && (ends_hold || live->has_agent))
		debugger_end(&live->link, linger_ms);
}

void live_set_reserve(struct live *live, uint32_t reserve_mib)
{
	live->reserve_mib = reserve_mib;
}

bool live_keeps_reserve(const struct live *live)
{
	return reserve_is_checked(live->link.status);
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
		.has_agent = live->has_agent,
		.fault = status->faulted ? &status->fault
			 : live->faulted ? &live->fault
					 : NULL,
	};
	if (status->target_gone)
		state.condition = LIVE_EXITED;
	else if (status->held)
		state.condition = down ? LIVE_WORKER_LOST : LIVE_HELD;
	return state;
}

struct error *live_release(struct live *live)
{
	return link_release(&live->link);
}

struct error *live_survey(struct live *live, const struct running_grid **grids, size_t *count)
{
	TRY(route_take_debugger(live));
	return debugger_survey(&live->link, grids, count);
}

/*
 * While the debugger is held, a fault reaches neither the program nor the agent. Only the debugger
 * can tell where a fault was, and taking it then costs nothing, since the context has already
 * ended.
 */
struct error *live_look_for_fault(struct live *live)
{
	struct wire_reply reply;
	bool held = live->link.status->held;
	if (live->has_agent && !held) {
		TRY(agent_list(&live->agent, true, &(struct module_list){ 0 }));
		TRY(agent_find_fault(&live->agent, &live->fault));
		live->faulted = *live->fault.cause != 0;
		if (!live->faulted)
			return NULL;
	}
	struct error *err = route_take_debugger(live);
	if (!err)
		err = link_call(&live->link, (struct wire_request){ .op = WIRE_FIND_FAULT }, 0,
				&reply);
	route_end(live);
	return held ? err : error_first(err, live_release(live));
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
