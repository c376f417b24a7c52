/* nan.find. */
#include "finder/nan.h"

#include <math.h>

#include "methods/handlers.h"
#include "prober/ring.h"

static json_t *json_kernel(const struct watched *kernel)
{
	const struct site *site = &kernel->stage.revision.site;
	autofree char *name = demangle(site->name), *bare = bare_name(name);
	return json_pack("{so so so}", "name", json_printable(name), "short", json_printable(bare),
			 "address", json_address(site->address));
}

static void add_value(json_t *list, struct witness witness, size_t index, uint32_t half)
{
	const struct real_operand *value = &witness.nan_probe->values[index];
	const uint8_t *bytes = (const uint8_t *)witness_words(witness, index);
	const struct datatype *type = NULL;
	autofree char *name = value->kind == VALUE_NUMBER
				      ? xasprintf("c[0x%x][0x%x]", value->bank, value->number)
				      : xasprintf("%sR%u", value->kind == VALUE_UNIFORM ? "U" : "",
						  value->number);
	if (real_is_half(value->type))
		append_text(&name, ".H%u", half);
	free(datatype_find(real_name(value->type), &type));
	json_array_append_new(list,
			      json_pack("{ss ss so}", "name", name, "type", type->name, "value",
					json_value(type, bytes + half * sizeof(uint16_t))));
}

static json_t *json_values(struct witness witness, size_t first, size_t end)
{
	json_t *list = json_array();
	for (size_t i = first; i < end; i++) {
		const struct real_operand *value = &witness.nan_probe->values[i];
		for (uint32_t half = 0; half < 2; half++)
			if (real_is_half(value->type) ? value->halves >> half & 1 : !half)
				add_value(list, witness, i, half);
	}
	return list;
}

/* `event` gives the thread, and also the values if it was recorded at that instruction. */
static json_t *json_step(const struct hunt *hunt, const struct warp_summary *place, size_t line,
			 const struct event *event)
{
	struct witness witness = { &hunt->watch.sites[event->site].nan_probe, event };
	const struct nan_probe *nan_probe = witness.nan_probe;
	size_t count = nan_probe->line == line ? nan_probe->value_count : 0,
	       results = MIN(count, (size_t)(nan_probe->kind == NAN_PROBE_RESULT));
	return json_pack(
		"{so? so so so so}", "place", place->count ? json_instruction(place->groups) : NULL,
		"block", json_index(block_unpack(event->block_x, event->block_yz)), "thread",
		json_index(thread_unpack(event->thread)), "operands",
		json_values(witness, results, count), "result", json_values(witness, 0, results));
}

static json_t *json_culprit(const struct hunt *hunt)
{
	static const char *const causes[] = { "unknown",  "memory", "tensor",
					      "argument", "made",   "made" };
	const struct suspect *culprit = &hunt->culprit;
	json_t *before = json_array();
	for (size_t i = LAUNCHES_BEFORE; i--;)
		if (culprit->before[i])
			json_array_append_new(before, json_kernel(culprit->before[i]));
	return json_pack(
		"{so ss sb so? so so}", "kernel", json_kernel(culprit->kernel), "cause",
		causes[culprit->cause], "divides", hunt->divides, "origin",
		culprit->cause ? json_step(hunt, &hunt->place, culprit->line, &culprit->witness)
			       : NULL,
		"store",
		json_step(hunt, &hunt->store, hunt->watch.sites[culprit->store.site].nan_probe.line,
			  &culprit->store),
		"before", before);
}

static json_t *json_watched(const struct watch *watch)
{
	json_t *list = json_array();
	for (size_t i = 0; i < watch->kernel_count; i++) {
		const struct watched *kernel = watch->kernels[i];
		if (kernel->is_gone)
			continue;
		json_t *item = json_kernel(kernel), *types = json_array();
		for (size_t n = kernel->entry; n && n < watch->site_count; n++) {
			const struct nan_probe *nan_probe = &watch->sites[n].nan_probe;
			if (watch->sites[n].kernel == kernel && nan_probe->kind == NAN_PROBE_STORE)
				json_array_append_new(
					types, json_string(real_name(nan_probe->values->type)));
			if (json_array_size(types) == kernel->stores.count)
				break;
		}
		json_object_update_new(item,
				       json_pack("{so so?}", "stores", types, "gap",
						 kernel->gap ? json_printable(kernel->gap) : NULL));
		json_array_append_new(list, item);
	}
	return list;
}

struct monitor call_monitor(struct call *call)
{
	return (struct monitor){ &call->request.lock, call->target->live, call->target->pid,
				 call_progress(call), call_is_abandoned,  call->request.options };
}

struct error *handle_nan(struct call *call)
{
	int64_t duration_ms = param_int(call, "duration_ms", -1);
	if (!param_bool(call, "dry_run"))
		TRY(call_lock_live(call));
	TRY(call_open_request(call));
	CLEANUP(hunt_free)
	struct hunt hunt = { { call_monitor(call), param_bool(call, "inf"), call->request.dry_run },
			     param_string(call, "kernel"),
			     duration_ms < 0 ? INFINITY : (double)duration_ms };
	TRY(hunt_run(&hunt));
	call->result = json_pack("{ss so? so}", "end", hunt.end, "found",
				 hunt.culprit.kernel ? json_culprit(&hunt) : NULL, "kernels",
				 json_watched(&hunt.watch));
	set_warnings(call->result, &hunt.warnings);
	return NULL;
}
