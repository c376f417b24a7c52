/* warp.list and launch.arguments. */
#include "inspector/arguments.h"
#include "inspector/reference.h"
#include "inspector/warp_summary.h"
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

json_t *json_instruction(const struct warp_group *group)
{
	return json_pack("{so? so so? so? so? so? so? so}", "kernel", json_name(group->function),
			 "address", json_address(group->first.pc), "offset",
			 group->function ? json_address(group->offset) : NULL, "patch",
			 group->patch ? json_integer(group->patch) : NULL, "text",
			 group->text ? json_printable(group->text) : NULL, "source",
			 group->source ? json_printable(group->source) : NULL, "inlined_at",
			 group->caller ? json_printable(group->caller) : NULL, "chain",
			 json_words(&group->chain));
}

static json_t *json_warp_group(const struct warp_group *group)
{
	const struct warp_state *first = &group->first;
	json_t *item = json_instruction(group);
	json_object_update_new(
		item,
		json_pack(
			"{si si sb so so}", "warps", group->warps, "threads", group->threads,
			"faulted", group->faulted, "block", json_index(first->block), "thread",
			json_index(thread_of_lane(first, (uint32_t)__builtin_ctz(first->lanes)))));
	return item;
}

struct error *handle_warps(struct call *call)
{
	CLEANUP(warp_summary_free) struct warp_summary summary = { 0 };
	struct program *program;
	struct location at = { 0 };
	TRY(call_lock_live(call));
	TRY(call_begin(call, &program));
	if (param_string(call, "kernel"))
		TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	TRY(warp_summary_take(program, call->target->live, at.function, &summary));
	call_end(call);
	json_t *launches = json_array(), *places = NULL;
	call->result = json_pack("{so s[]}", "launches", launches, "warnings");
	autofree struct error *unexplained = warp_summary_explain(&summary);
	if (unexplained)
		add_warning(call->result, "instructions and lines are left out: %s",
			    unexplained->message);
	for (const struct warp_group *group = summary.groups;
	     group < summary.groups + summary.count; group++) {
		const struct launch_info *launch = &group->first.launch;
		if (!places || !same_launch(launch, &group[-1].first.launch)) {
			json_t *item = json_launch(&program->catalog, launch);
			json_object_set_new(item, "warps",
					    json_integer(warp_summary_warps_of(&summary, launch)));
			json_object_set_new(item, "places", places = json_array());
			json_array_append_new(launches, item);
		}
		json_array_append_new(places, json_warp_group(group));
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
