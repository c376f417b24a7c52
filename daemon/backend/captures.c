#include "backend/captures.h"

#include "backend/agent_rules.h"
#include "backend/hooks.h"
#include "backend/routes.h"

/* A copy may have to queue behind one of the program's streams on its way to the GPU. */
enum { FETCH_MS = 5000 };

_Static_assert(sizeof(struct capture_order) <= CHANNEL_BYTES &&
		       sizeof(struct capture_report) <= CHANNEL_BYTES &&
		       MOST_ASKED_ADDRESSES <= CHANNEL_CAPACITY(uint64_t),
	       "each must fit the channel");

struct error *captures_check(const struct live *live)
{
	return hooks_see_launches(live)
		       ? NULL
		       : error_new(ERR_NO_FAST_ROUTE,
				   "only the agent can capture a launch, and the debugger has the "
				   "program; run cudaliv attach %d --route agent",
				   live->pid);
}

static struct error *check_free(struct live *live)
{
	return live->has_agent ? agent_check_free(&live->agent)
			       : decline("another command has stopped the agent");
}

struct error *captures_arm(struct live *live, const struct code_unit *kernel,
			   struct capture_order *order)
{
	TRY(check_free(live));
	TRY(agent_find_handle(&live->agent, kernel, &order->function));
	memcpy(live->agent.channel->bytes, order, sizeof *order);
	return agent_ask(&live->agent, (struct channel_request){ .op = CHANNEL_CAPTURE },
			 &kernel->module, 1, &(uint64_t){ 0 });
}

struct error *captures_ask(struct live *live, enum capture_step step, struct capture_report *ret)
{
	TRY(check_free(live));
	TRY(agent_ask(&live->agent,
		      (struct channel_request){ .op = CHANNEL_CAPTURED, .length = step }, NULL, 0,
		      &(uint64_t){ 0 }));
	memcpy(ret, live->agent.channel->bytes, sizeof *ret);
	ret->obstacle[sizeof ret->obstacle - 1] = 0;
	ret->region_count = MIN(ret->region_count, MOST_REGIONS_CAPTURED);
	ret->argument_size = MIN(ret->argument_size, MOST_PARAMETER_BYTES);
	return NULL;
}

struct error *captures_fetch(struct live *live, const struct code_unit *kernel, uint64_t offset,
			     uint64_t *size, uint8_t *ret)
{
	*size = MIN(*size, CHANNEL_BYTES);
	struct channel_request request = {
		.op = CHANNEL_FETCH, .address = offset, .length = *size, .patience_ms = FETCH_MS
	};
	TRY(check_free(live));
	TRY(agent_ask(&live->agent, request, &kernel->module, 1, &(uint64_t){ 0 }));
	memcpy(ret, live->agent.channel->bytes, *size);
	return NULL;
}

struct error *captures_keep_mapped(struct live *live, uint64_t *addresses, size_t *count)
{
	uint64_t kept = 0;
	TRY(check_free(live));
	memcpy(live->agent.channel->bytes, addresses, *count * sizeof *addresses);
	TRY(agent_ask(&live->agent,
		      (struct channel_request){ .op = CHANNEL_MAPPED, .length = *count }, NULL, 0,
		      &kept));
	*count = MIN(*count, kept);
	memcpy(addresses, live->agent.channel->bytes, *count * sizeof *addresses);
	return NULL;
}

struct gpu_id live_gpu_id(const struct live *live, uint32_t device)
{
	return live->link.status->gpus[device % WIRE_MAX_DEVICES];
}
