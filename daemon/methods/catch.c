/* fault.catch. */
#include "finder/catch.h"

#include <math.h>

#include "inspector/reference.h"
#include "methods/handlers.h"

static json_t *json_allocation(const struct catch *catch, uint64_t address)
{
	const struct span *span = &catch->allocation;
	const struct arguments *arguments = &catch->arguments;
	json_t *users = json_array();
	for (size_t i = 0; catch->has_arguments && i < arguments->count; i++) {
		uint64_t value = argument_value(arguments, &arguments->items[i]);
		if (arguments->items[i].pointer && value >= span->start && value < span->end)
			json_array_append_new(users, json_integer(arguments->items[i].index));
	}
	return json_pack("{so sI sI so}", "address", json_address(span->start), "size",
			 (json_int_t)(span->end - span->start), "offset",
			 (json_int_t)(address - span->start), "parameters", users);
}

static json_t *json_fault(const struct catch *catch, const struct catalog *catalog)
{
	const struct gpu_fault *fault = &catch->fault;
	const struct bad_access *access = &catch->access;
	const struct warp_state *warp = &fault->warp;
	uint64_t address = access->has_address ? access->address : fault->page;
	uint32_t first = warp->lanes ? (uint32_t)__builtin_ctz(warp->lanes) : 0;
	return json_pack("{so si so? so? so? so? so? so? so? so? so?}", "cause",
			 json_printable(fault->cause), "device", fault->device, "place",
			 catch->place.count ? json_instruction(catch->place.groups) : NULL,
			 "launch", warp->lanes ? json_launch(catalog, &warp->launch) : NULL,
			 "block", warp->lanes ? json_index(warp->block) : NULL, "thread",
			 access->has_lane ? json_index(thread_of_lane(warp, access->lane)) : NULL,
			 "warp", warp->lanes ? json_index(thread_of_lane(warp, first)) : NULL,
			 "address", access->has_address ? json_address(address) : NULL, "page",
			 fault->page != NO_PAGE ? json_address(fault->page) : NULL, "allocation",
			 catch->allocation.end ? json_allocation(catch, address) : NULL,
			 "parameters",
			 catch->has_arguments ? json_arguments(&catch->arguments) : NULL);
}

struct error *handle_catch(struct call *call)
{
	int64_t duration_ms = param_int(call, "duration_ms", -1);
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	CLEANUP(catch_free)
	struct catch catch = { call_monitor(call),
			       duration_ms < 0 ? INFINITY : (double)duration_ms };
	TRY(catch_run(&catch));
	TRY(lock_acquire(&call->request.lock));
	call->result = json_pack(
		"{ss so?}", "end", catch.end, "fault",
		*catch.fault.cause ? json_fault(&catch, &call->target->program.catalog) : NULL);
	set_warnings(call->result, &catch.warnings);
	return NULL;
}
