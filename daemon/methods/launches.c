/* warp.list and launch.arguments. */
#include "inspector/arguments.h"
#include "inspector/census.h"
#include "inspector/reference.h"
#include "methods/handlers.h"

static json_t *json_name(struct function *function)
{
	return function ? json_printable(function_demangled(function)) : NULL;
}

json_t *json_launch(const struct catalog *catalog, const struct launch_info *launch)
{
	return json_pack("{so? si sI so so}", "kernel",
			 json_name(catalog_at(catalog, launch->entry)), "device", launch->ordinal,
			 "launch", (json_int_t)launch->grid, "grid_size",
			 json_index(launch->blocks), "block_size", json_index(launch->threads));
}

json_t *json_instruction(const struct crowd *crowd)
{
	return json_pack("{so? so so? so? so? so? so? so}", "kernel", json_name(crowd->function),
			 "address", json_address(crowd->first.pc), "offset",
			 crowd->function ? json_address(crowd->offset) : NULL, "patch",
			 crowd->patch ? json_integer(crowd->patch) : NULL, "text",
			 crowd->text ? json_printable(crowd->text) : NULL, "source",
			 crowd->source ? json_printable(crowd->source) : NULL, "inlined_at",
			 crowd->caller ? json_printable(crowd->caller) : NULL, "chain",
			 json_words(&crowd->chain));
}

static json_t *json_crowd(const struct crowd *crowd)
{
	const struct warp_state *first = &crowd->first;
	json_t *item = json_instruction(crowd);
	json_object_update_new(
		item,
		json_pack(
			"{si si sb so so}", "warps", crowd->warps, "threads", crowd->threads,
			"faulted", crowd->faulted, "block", json_index(first->block), "thread",
			json_index(thread_of_lane(first, (uint32_t)__builtin_ctz(first->lanes)))));
	return item;
}

struct error *handle_warps(struct call *call)
{
	CLEANUP(census_free) struct census census = { 0 };
	struct program *program;
	struct location at = { 0 };
	TRY(call_lock_live(call));
	TRY(call_begin(call, &program));
	if (param_string(call, "kernel"))
		TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	TRY(census_take(program, call->target->live, at.function, &census));
	call_end(call);
	json_t *launches = json_array(), *places = NULL;
	call->result = json_pack("{so s[]}", "launches", launches, "warnings");
	autofree struct error *unexplained = census_explain(&census);
	if (unexplained)
		add_warning(call->result, "instructions and lines are left out: %s",
			    unexplained->message);
	for (const struct crowd *crowd = census.crowds; crowd < census.crowds + census.count;
	     crowd++) {
		const struct launch_info *launch = &crowd->first.launch;
		if (!places || !same_launch(launch, &crowd[-1].first.launch)) {
			json_t *item = json_launch(&program->catalog, launch);
			json_object_set_new(item, "warps",
					    json_integer(census_warps_of(&census, launch)));
			json_object_set_new(item, "places", places = json_array());
			json_array_append_new(launches, item);
		}
		json_array_append_new(places, json_crowd(crowd));
	}
	return NULL;
}

static json_t *json_argument(const struct arguments *arguments, const struct argument *item)
{
	static const char *const states[] = { [POINTER_MAPPED] = "mapped",
					      [POINTER_NULL] = "null",
					      [POINTER_UNMAPPED] = "unmapped",
					      [POINTER_UNCHECKED] = "unchecked" };
	const uint8_t *bytes = arguments->bytes + item->offset;
	return json_pack("{si si sb so? ss? so? so ss? so?}", "index", item->index, "offset",
			 item->offset, "member", item->member, "declared",
			 item->declared ? json_printable(item->declared) : NULL, "type",
			 item->type ? item->type->name : NULL, "value",
			 item->type ? json_value(item->type, bytes) : NULL, "bytes",
			 json_hex(bytes, item->size), "pointer", states[item->pointer], "same_as",
			 item->twin ? json_integer(item->twin->index) : NULL);
}

json_t *json_arguments(const struct arguments *arguments)
{
	json_t *list = json_array();
	for (size_t i = 0; i < arguments->count; i++)
		json_array_append_new(list, json_argument(arguments, &arguments->items[i]));
	return list;
}

static void warn_of_pointer(json_t *result, const struct argument *item)
{
	const char *doubt = item->declared ? "" : ", if it is a pointer";
	if (item->pointer == POINTER_NULL)
		add_warning(result, "parameter %u is null%s", item->index, doubt);
	if (item->pointer == POINTER_UNMAPPED)
		add_warning(result, "parameter %u leads to nothing that the GPU has mapped%s",
			    item->index, doubt);
	if (item->twin && item->twin->index != item->index)
		add_warning(result, "parameters %u and %u have the same pointer", item->twin->index,
			    item->index);
}

struct error *handle_arguments(struct call *call)
{
	CLEANUP(arguments_free) struct arguments arguments = { 0 };
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	TRY(arguments_catch(&call->request.lock, call->target->live, param_string(call, "kernel"),
			    call->request.options.timeout_ms, &arguments));
	call->result = json_launch(&call->target->program.catalog, &arguments.launch);
	json_object_set_new(call->result, "running", json_boolean(!arguments.launch.caught));
	json_object_set_new(call->result, "parameters", json_arguments(&arguments));
	json_object_set_new(call->result, "warnings", json_array());
	if (arguments.redirect)
		add_warning(call->result,
			    "this is the launch that patch %u has made of the program's, with the "
			    "new kernel's shape and parameters",
			    arguments.redirect);
	if (arguments.is_unchecked)
		add_warning(call->result, "the agent cannot reach memory just now, so not every "
					  "pointer was checked; cudaliv peek reads one");
	for (size_t i = 0; i < arguments.count; i++)
		warn_of_pointer(call->result, &arguments.items[i]);
	return NULL;
}
