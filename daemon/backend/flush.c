#include "backend/flush.h"

#include "backend/agent_code.h"
#include "backend/routes.h"

static struct error *by_suspension(struct live *live, double *elapsed_ms)
{
	struct wire_reply reply = { 0 };
	struct error *err = route_take_debugger(live);
	if (!err)
		err = link_call(&live->link, (struct wire_request){ .op = WIRE_FLUSH }, 0, &reply);
	route_end(live);
	*elapsed_ms = reply.elapsed_ms;
	return err;
}

static struct error *by_eviction(struct live *live, enum helper_op op, double *elapsed_ms)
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
		struct helper_reply reply;
		if (!(status->devices >> device & 1))
			continue;
		TRY(helper_call(&live->evictor, (struct helper_request){ op, status->gpus[device] },
				&reply));
		*elapsed_ms += reply.elapsed_ms;
	}
	return NULL;
}

static struct error *by_agent(struct live *live, double *elapsed_ms)
{
	if (!live->has_agent)
		return decline("no agent runs in the program; run cudaliv attach --route agent");
	TRY(agent_list(&live->agent, true, &(struct module_list){ 0 }));
	return agent_flush(&live->agent, elapsed_ms);
}

struct error *flush_caches(struct live *live, enum flush_method *method, double *elapsed_ms)
{
	if (*method >= FLUSH_AGENT)
		return error_prefix(by_agent(live, elapsed_ms), "use --method suspend, since ");
	if (*method == FLUSH_CHEAPEST && live->has_agent && live->linger_ms >= 0) {
		struct error *err = by_agent(live, elapsed_ms);
		*method = FLUSH_AGENT;
		if (route_is_settled(live, &err))
			return err;
		*method = FLUSH_CHEAPEST;
	}
	/*
	 * Starting cudalive-gpu costs more than an attach, and takes GPU memory that the program
	 * may need.
	 */
	if (*method == FLUSH_CHEAPEST)
		*method = helper_running(&live->evictor) ? FLUSH_INVALIDATE : FLUSH_SUSPEND;
	if (*method == FLUSH_SUSPEND)
		return by_suspension(live, elapsed_ms);
	return by_eviction(live, *method == FLUSH_INVALIDATE ? HELPER_INVALIDATE : HELPER_STRAIGHT,
			   elapsed_ms);
}

struct error *flush_if_owed(struct live *live, struct error *err)
{
	if (!atomic_exchange(&live->link.status->owes_flush, false))
		return err;
	struct error *stuck = by_eviction(live, HELPER_INVALIDATE, &(double){ 0 });
	if (stuck)
		stuck->code = ERR_STATE_UNKNOWN;
	return error_first(error_prefix(stuck, "a kernel's launches may be held up until cudaliv "
					       "flush --method invalidate succeeds: "),
			   err);
}
