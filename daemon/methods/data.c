/* data.read and data.write. */
#include "inspector/reference.h"
#include "methods/handlers.h"

static json_t *json_values(const struct reference *reference, const uint8_t *bytes)
{
	json_t *values = json_array();
	for (size_t i = 0; i < reference->count; i++)
		json_array_append_new(
			values, json_value(reference->type, bytes + i * reference->type->size));
	return values;
}

static struct error *visit(struct call *call, const struct words *values)
{
	static const char *const spaces[] = { [SPACE_GLOBAL] = "global",
					      [SPACE_SHARED] = "shared",
					      [SPACE_REGISTER] = "register",
					      [SPACE_UNIFORM] = "uniform",
					      [SPACE_PREDICATE] = "predicate" };
	CLEANUP(reference_free) struct reference reference = { 0 };
	struct program *program;
	struct wording wording = { param_string(call, "at"),
				   param_string(call, "type"),
				   param_string(call, "kernel"),
				   param_string(call, "block"),
				   param_string(call, "thread"),
				   (uint32_t)param_int(call, "count", 0),
				   values };
	TRY(call_lock_live(call));
	TRY(call_begin(call, &program));
	TRY(reference_visit(program, call->target->live, &wording, &reference));
	const uint8_t *now = values ? reference.written : reference.old;
	struct function *kernel = reference.kernel;
	call->result =
		json_pack("{so ss ss so so so? so? so?}", "address",
			  json_address(reference.address), "space", spaces[reference.access.space],
			  "type", reference.type->name, "values", json_values(&reference, now),
			  "bytes", json_hex(now, (size_t)reference.count * reference.type->size),
			  "kernel", kernel ? json_printable(function_demangled(kernel)) : NULL,
			  "block", kernel ? json_index(reference.access.warp.block) : NULL,
			  "thread", kernel ? json_index(reference.thread) : NULL);
	if (values)
		json_object_set_new(call->result, "before", json_values(&reference, reference.old));
	return NULL;
}

struct error *handle_peek(struct call *call)
{
	return visit(call, NULL);
}

struct error *handle_poke(struct call *call)
{
	CLEANUP(words_free) struct words given = { 0 };
	CLEANUP(words_free) struct words values = { 0 };
	param_strings(call, "values", &given);
	for (size_t i = 0; i < given.count; i++)
		for (char *rest = given.items[i], *item; (item = strsep(&rest, " \t\r\n"));)
			if (*item)
				words_add(&values, "%s", item);
	return values.count ? visit(call, &values)
			    : error_new(ERR_INVALID_PARAMS, "give one value at least");
}
