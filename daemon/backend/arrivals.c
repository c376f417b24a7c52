#include "backend/arrivals.h"

#include "backend/routes.h"

struct error *live_await(struct live *live, const struct bytes *names)
{
	struct agent *agent = &live->agent;
	if (!live->has_agent)
		return decline("no agent runs in the program");
	if (names->size > sizeof agent->channel->bytes)
		return error_new(ERR_LIMIT, "that is more kernels than the agent waits for");
	TRY(agent_check_free(agent));
	if (names->size)
		memcpy(agent->channel->bytes, names->data, names->size);
	return agent_ask(agent,
			 (struct channel_request){ .op = CHANNEL_AWAIT, .length = names->size },
			 NULL, 0, &(uint64_t){ 0 });
}

struct error *live_admit(struct live *live, uint64_t arrived)
{
	if (!live->has_agent)
		return NULL;
	return agent_ask(&live->agent,
			 (struct channel_request){ .op = CHANNEL_ADMIT, .length = arrived }, NULL,
			 0, &(uint64_t){ 0 });
}

uint64_t live_arrivals_at(const struct live *live)
{
	return live->has_agent ? live->agent.arrivals_at : 0;
}

bool arrivals_read(pid_t pid, uint64_t address, uint64_t *arrived, uint64_t *admitted)
{
	struct agent_arrivals counters = { 0 };
	bool is_read = walk_read(&(struct walk){ pid }, address, &counters, sizeof counters);
	*arrived = counters.arrived;
	*admitted = counters.admitted;
	return is_read;
}

void live_shun_debugger(struct live *live)
{
	live->shuns_debugger = live->linger_ms >= 0;
}

struct error *live_arch(struct live *live, uint32_t *ret)
{
	struct wire_reply reply;
	TRY(route_revive(live));
	TRY(link_call(&live->link, (struct wire_request){ .op = WIRE_ARCH }, 0, &reply));
	*ret = (uint32_t)reply.count;
	return NULL;
}
