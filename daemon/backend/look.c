#include "backend/look.h"

#include "backend/agent_data.h"
#include "backend/flush.h"
#include "backend/routes.h"

struct error *look_at_warps(struct live *live, struct warp_state **ret, size_t *count)
{
	struct link *link = &live->link;
	struct wire_reply reply;
	TRY(route_take_debugger(live));
	TRY(link_call(link, (struct wire_request){ .op = WIRE_WARPS }, 0, &reply));
	*count = reply.count;
	*ret = xmemdup(link->data, reply.count * sizeof **ret);
	return NULL;
}

struct error *look_at_launch(struct live *live, const struct launch_query *query,
			     struct launch_info *ret, uint8_t *parameters)
{
	struct link *link = &live->link;
	struct wire_reply reply;
	struct wire_request request = { .op = WIRE_LAUNCH, .launch = *query };
	TRY(route_translate(live, &request.launch.kernel.module));
	TRY(flush_if_owed(live, link_call(link, request, query->timeout_ms, &reply)));
	memcpy(ret, link->data, sizeof *ret);
	memcpy(parameters, link->data + sizeof *ret, query->size);
	return NULL;
}

static struct error *transfer(struct link *link, struct wire_request request, void *bytes)
{
	struct wire_reply reply;
	TRY(link_settle(link));
	if (request.access.write)
		memcpy(link->data, bytes, request.access.size);
	struct error *err = link_call(link, request, 0, &reply);
	if (err && request.op == WIRE_ACCESS && request.access.write && link->reply_owed)
		err->code = ERR_STATE_UNKNOWN;
	if (!err)
		memcpy(bytes, link->data, request.access.size);
	return err;
}

struct error *look_at_memory(struct live *live, const struct access *access, void *bytes)
{
	if (access->space == SPACE_GLOBAL)
		TRY_AGENT(live, agent_access(&live->agent, access, bytes));
	TRY(route_take_debugger(live));
	return transfer(&live->link, (struct wire_request){ .op = WIRE_ACCESS, .access = *access },
			bytes);
}

struct error *look_at_host(struct live *live, const struct arena *arena,
			   const struct access *access, void *bytes)
{
	return transfer(
		&live->link,
		(struct wire_request){ .op = WIRE_EXCHANGE, .arena = *arena, .access = *access },
		bytes);
}
