/* The engine's values as JSON, and back. */
#include <inttypes.h>

#include "base/base.h"
#include "base/words.h"
#include "engine/patch.h"
#include "methods/handlers.h"
#include "proto/jsonrpc.h"

json_t *json_address(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

json_t *json_hex(const void *data, size_t size)
{
	autofree char *text = hex_format(data, size);
	return json_string_nocheck(text);
}

json_t *json_ids(const struct id_list *list)
{
	json_t *array = json_array();
	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_integer(list->ids[i]));
	return array;
}

json_t *json_place(const char *mangled, uint64_t base, uint64_t offset)
{
	autofree char *name = demangle(mangled);
	return json_pack("{so so so}", "kernel", json_printable(name), "address",
			 json_address(base + offset), "offset", json_address(offset));
}

static json_t *json_replacement(const struct patch *patch)
{
	const struct replacement *replacement = patch->replacement;
	const struct binding *binding = patch->bindings;
	uint64_t address = !binding	      ? 0
			   : binding->rule.id ? binding->rule.address
					      : binding->allocation.start;
	autofree char *name = replacement ? stable_name(replacement->name) : NULL;
	return name ? json_pack("{so so so}", "name", json_printable(name), "source",
				json_printable(replacement->source), "address",
				json_address(address))
		    : NULL;
}

json_t *json_index(struct triple index)
{
	return json_pack("[III]", (json_int_t)index.x, (json_int_t)index.y, (json_int_t)index.z);
}

json_t *json_value(const struct datatype *type, const void *bytes)
{
	autofree char *text = datatype_format(type, bytes);
	json_t *number = type->kind == KIND_REAL  ? json_real(strtod(text, NULL))
			 : type->kind == KIND_HEX ? NULL
						  : json_loads(text, JSON_DECODE_ANY, NULL);
	return number ? number : json_string(text);
}

json_t *json_probe(const struct probe *probe)
{
	return json_pack("{so? so? so?}", "print",
			 *probe->print ? json_printable(probe->print) : NULL, "if",
			 *probe->condition ? json_printable(probe->condition) : NULL, "call",
			 *probe->hook ? json_printable(probe->hook) : NULL);
}

static json_t *json_failures(const struct wait *wait)
{
	CLEANUP(words_free) struct words seen = { 0 };
	json_t *list = json_array();
	for (size_t i = 0; i < wait->outcome_count; i++) {
		const char *failure = wait->outcomes[i].failure;
		if (!failure || words_have(&seen, failure))
			continue;
		words_add(&seen, "%s", failure);
		json_array_append_new(list, json_one_line(failure));
	}
	return list;
}

static json_t *json_wait(const struct wait *wait)
{
	const struct replacement *replacement = wait->set.entries->replacement;
	json_t *kernels = json_array();
	for (size_t i = 0; i < wait->set.count; i++) {
		autofree char *name = stable_name(wait->set.entries[i].name);
		json_array_append_new(kernels, json_printable(name));
	}
	return json_pack("{so so? so}", "kernels", kernels, "source",
			 replacement ? json_printable(replacement->source) : NULL, "failures",
			 json_failures(wait));
}

static json_t *json_add_wait(json_t *item, const struct patch *patch)
{
	const struct replacement *replacement =
		patch->wait ? patch->wait->set.entries->replacement : NULL;
	json_object_set_new(item, "wait", patch->wait ? json_wait(patch->wait) : json_null());
	json_object_set_new(item, "parent",
			    patch->parent ? json_integer(patch->parent) : json_null());
	if (replacement && !shape_text_is_empty(&replacement->shape))
		json_object_set_new(item, "shape", json_shape(&replacement->shape));
	return item;
}

json_t *json_patch(const struct patch *patch)
{
	json_t *ranges = json_array();
	for (struct range *range = NULL; patch_next_range(patch, &range);) {
		json_t *item = json_place(range->site.name, range->site.address, range->offset);
		json_object_set_new(item, "before", json_hex(range->before, range->size));
		json_object_set_new(item, "after", json_hex(range->after, range->size));
		json_object_set_new(item, "gone", json_boolean(range->gone));
		json_object_set_new(item, "annex",
				    range->annex.content.size ? json_address(range->annex.address)
							      : json_null());
		json_array_append_new(ranges, item);
	}
	const struct bound_rule *rule = patch_redirect(patch) ? &patch_redirect(patch)->rule : NULL;
	bool counts = rule && rule->is_counted;
	json_t *whole = json_pack(
		"{si ss sI so so? so? ss? so? so? so? so?}", "id", patch->id, "state",
		patch_is_gone(patch) ? "gone" : patch_state_name(patch_state(patch)), "time",
		(json_int_t)patch->time, "ranges", ranges, "replacement", json_replacement(patch),
		"probe", patch->probe ? json_probe(patch->probe) : NULL, "strategy",
		patch->bindings ? strategy_names[patch->bindings->strategy] : NULL, "shape",
		patch->replacement ? json_shape(&patch->replacement->shape) : NULL, "launches",
		counts ? json_integer((json_int_t)rule->launches) : NULL, "missed",
		counts ? json_integer((json_int_t)rule->missed) : NULL, "miss",
		counts && *rule->miss ? json_printable(rule->miss) : NULL);
	return json_add_wait(whole, patch);
}

json_t *json_shape(const struct shape_text *shape)
{
	autofree char *text = NULL;
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (shape->parts[i])
			append_text(&text, "%s--%s '%s'", text ? " " : "", shape_part_names[i],
				    shape->parts[i]);
	return text ? json_printable(text) : NULL;
}

struct shape_text member_shape(json_t *object)
{
	struct shape_text shape;
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		shape.parts[i] =
			(char *)json_string_value(json_object_get(object, shape_part_names[i]));
	return shape;
}

void set_member_shape(json_t *object, const struct shape_text *shape)
{
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (shape->parts[i])
			json_object_set_new(object, shape_part_names[i],
					    json_printable(shape->parts[i]));
}

void warn_of_rules(json_t *result, const struct commit_result *commit)
{
	if (commit->has_queued)
		add_warning(result, "launches that were queued before this change may not have "
				    "ended, and run the earlier code");
	if (commit->is_stuck)
		add_warning(result,
			    "the driver has refused to put the old kernel back into a graph, "
			    "which runs a replacement until the program destroys it");
}

json_t *json_words(const struct words *words)
{
	json_t *list = json_array();
	for (size_t i = 0; i < words->count; i++)
		json_array_append_new(list, json_printable(words->items[i]));
	return list;
}

void set_warnings(json_t *result, const struct words *warnings)
{
	json_object_set_new(result, "warnings", json_words(warnings));
}

void add_warning(json_t *result, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *text = xvasprintf(format, args);
	va_end(args);
	json_array_append_new(json_object_get(result, "warnings"), json_printable(text));
}

/* A refusal is printed as one line, so the items of a list in it are joined. */
json_t *json_one_line(const char *message)
{
	autofree char *text = xstrdup(message);
	for (char *end = text; (end = strchr(end, '\n'));)
		*end = end > text && end[-1] == ':' ? ' ' : ';';
	return json_printable(text);
}
