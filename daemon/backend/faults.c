#include "backend/faults.h"

#include "backend/routes.h"

static struct error *tell_worker(struct live *live, bool is_on)
{
	return link_call(&live->link, (struct wire_request){ .op = WIRE_CATCH, .count = is_on }, 0,
			 &(struct wire_reply){ 0 });
}

struct error *faults_await(struct live *live, bool is_on)
{
	if (!is_on) {
		TRY(tell_worker(live, false));
		return live->linger_ms >= 0 || live->link.status->faulted ? live_release(live)
									  : NULL;
	}
	/* A hold whose linger is over may end before the worker hears of the wait. */
	if (live->link.status->held)
		TRY(tell_worker(live, true));
	if (live->link.status->held)
		return NULL;
	/* The fault may have happened while the debugger was released. */
	if (live->has_agent)
		TRY(live_look_for_fault(live));
	if (live_state(live).fault)
		return NULL;
	struct error *err = route_take_debugger(live);
	if (!err)
		err = tell_worker(live, true);
	route_end(live);
	return err;
}

struct error *faults_find_allocation(struct live *live, uint64_t address,
				     const struct arena *arenas, size_t arena_count,
				     struct span *ret)
{
	struct agent *agent = &live->agent;
	uint64_t is_found;
	if (!live->has_agent)
		return decline(
			"finding the nearest allocation needs the agent; attach with --route auto");
	TRY(agent_check_free(agent));
	struct span *spans = (void *)agent->channel->bytes;
	arena_count = MIN(arena_count, CHANNEL_CAPACITY(*spans));
	for (size_t i = 0; i < arena_count; i++)
		spans[i] = (struct span){ arenas[i].address, arenas[i].address + arenas[i].size };
	TRY(agent_ask(agent,
		      (struct channel_request){
			      .op = CHANNEL_NEAREST, .address = address, .length = arena_count },
		      NULL, 0, &is_found));
	if (is_found)
		*ret = *spans;
	return NULL;
}
