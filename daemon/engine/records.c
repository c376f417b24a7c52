#include "engine/records.h"

#include <inttypes.h>
#include <stdio.h>

#include "engine/record_words.h"
#include "engine/records_v1.h"
#include "engine/wait_records.h"

#define MAGIC "cudalive-journal"
enum { VERSION = 2 };

static bool take_rule(char **line, struct bound_rule *rule)
{
	return take_keyword(line, "rule") && take_number(line, UINT64_MAX, &rule->id) &&
	       take_number(line, INT64_MAX, &rule->address) &&
	       take_number(line, UINT64_MAX, &rule->module_id);
}

static bool take_hunk(char **line, struct patch *patch)
{
	struct hunk *hunk = APPEND(patch->hunks, patch->hunk_count);
	return take_text(line, &hunk->name) &&
	       take_number(line, UINT32_MAX, &hunk->function_size) &&
	       take_digest(line, &hunk->digest) &&
	       take_change(line, !patch->replacement && !patch->probe, hunk) &&
	       take_annex(line, &hunk->annex);
}

static bool take_instruction(char **line, uint8_t **ret)
{
	struct bytes bytes = { 0 };
	bool whole = take_bytes(line, &bytes) && bytes.size == INSTRUCTION_SIZE;
	*ret = bytes.data;
	return whole;
}

static bool take_range(char **line, struct patch *patch, struct binding *binding)
{
	uint64_t hunk, address;
	if (!take_number(line, patch->hunk_count - 1, &hunk) ||
	    !take_number(line, UINT64_MAX, &address))
		return false;
	struct range *range = binding_add_range(binding, patch, hunk, address);
	return range->after ||
	       (take_instruction(line, &range->before) && take_instruction(line, &range->after));
}

static bool take_binding(char **line, struct patch *patch)
{
	enum strategy strategy = 0;
	uint64_t device, module_id;
	while (strategy < ARRAY_SIZE(strategy_names) &&
	       !take_keyword(line, strategy_names[strategy]))
		strategy++;
	if (strategy == ARRAY_SIZE(strategy_names) || !take_number(line, UINT32_MAX, &device) ||
	    !take_number(line, UINT64_MAX, &module_id))
		return false;
	struct binding *binding = APPEND(patch->bindings, patch->binding_count);
	*binding = (struct binding){ strategy, PATCH_APPLYING, (uint32_t)device, module_id };
	bool whole = true;
	while (whole && take_keyword(line, "range"))
		whole = take_range(line, patch, binding);
	if (whole && strategy == STRATEGY_REDIRECT)
		whole = patch->replacement && take_rule(line, &binding->rule);
	if (whole && take_keyword(line, "room"))
		whole = take_span(line, &binding->allocation);
	while (whole && take_keyword(line, "kernel"))
		whole = take_number(line, INT64_MAX,
				    APPEND(binding->kernels, binding->kernel_count));
	while (whole && take_keyword(line, "variable"))
		whole = take_variable(line, binding);
	if (whole && take_keyword(line, "counters"))
		whole = take_number(line, INT64_MAX, &binding->counters) &&
			take_span(line, &binding->ring);
	return whole && binding->range_count;
}

static bool take_patch(const char *kind, uint32_t id, char *line, struct patch_list *patches)
{
	struct patch *patch = take_patch_start(&line, id, patches);
	if (patch && strcmp(kind, "wait") == 0) {
		patches->waits_changed = true;
		return wait_take(&line, patch);
	}
	bool whole =
		patch && (strcmp(kind, "edit") == 0 ||
			  (strcmp(kind, "replacement") == 0 && take_replacement(&line, patch) &&
			   take_shape(&line, &patch->replacement->shape)) ||
			  (strcmp(kind, "probe") == 0 && take_probe(&line, patch)));
	while (whole && take_keyword(&line, "hunk"))
		whole = take_hunk(&line, patch);
	whole = whole && patch->hunk_count;
	while (whole && take_keyword(&line, "binding"))
		whole = take_binding(&line, patch);
	return whole && !line;
}

/* In version 1 a hunk has one range, so the record names no binding. */
static bool take_gone(char *line, const struct patch *patch, bool is_version_1)
{
	uint64_t hunk, binding = 0;
	if (!take_number(&line, UINT32_MAX, &hunk) ||
	    (!is_version_1 && !take_number(&line, UINT32_MAX, &binding)))
		return false;
	for (struct range *range = NULL; patch_next_range(patch, &range);)
		if (range->hunk == hunk && (is_version_1 || range->binding == binding))
			return range->gone = true;
	return false;
}

static bool take_arena(char *line, uint32_t device, struct patch_list *patches)
{
	struct arena *arena = APPEND(patches->arenas, patches->arena_count);
	arena->device = device;
	bool whole = take_number(&line, INT64_MAX, &arena->address) &&
		     take_number(&line, UINT32_MAX, &arena->size) &&
		     take_number(&line, UINT64_MAX, &arena->token);
	arena->host = line && strcmp(line, "host") == 0;
	return whole;
}

static bool take_record(char *line, struct patch_list *patches)
{
	const char *kind = strsep(&line, " ");
	uint64_t id;
	if (!take_number(&line, UINT32_MAX - 1, &id))
		return false;

	if (strcmp(kind, "arena") == 0)
		return take_arena(line, (uint32_t)id, patches);
	if (strcmp(kind, "last") == 0) {
		patches->last_id = MAX(patches->last_id, (uint32_t)id);
		return true;
	}
	struct patch *patch = patch_list_find(patches, id);
	if (patch && strcmp(kind, "gone") == 0)
		return take_gone(line, patch, patches->is_version_1);
	if (patch && strcmp(kind, "met") == 0)
		return wait_outcome_take(line, patches, patch);
	for (enum patch_state state = 0; patch && state <= PATCH_REMOVED; state++) {
		if (strcmp(kind, patch_state_name(state)) == 0) {
			patch_list_set_state(patches, patch, state);
			return state != PATCH_WAITING || !patch->binding_count;
		}
	}
	return (patches->is_version_1 ? record_v1_take : take_patch)(kind, (uint32_t)id, line,
								     patches);
}

struct error *records_parse(char *text, struct patch_list *patches)
{
	uint64_t version;
	size_t number = 1;
	for (char *line; (line = strsep(&text, "\n")) && text; number++) {
		if (number > 1 && take_record(line, patches))
			continue;
		if (number > 1 || !starts_with(line, MAGIC " ") ||
		    !number_parse(line + strlen(MAGIC " "), &version))
			return error_new(ERR_BAD_FORMAT,
					 "line %zu is damaged; move the file away to attach "
					 "without its patches",
					 number);
		patches->is_version_1 = version == 1;
		if (version < 1 || version > VERSION)
			return error_new(
				ERR_BAD_FORMAT,
				"it has version %" PRIu64
				" and this cudalive reads up to version %d; use the release "
				"that wrote it",
				version, VERSION);
	}
	patch_list_sweep(patches);
	return NULL;
}

char *record_of_version(void)
{
	return xasprintf(MAGIC " %d\n", VERSION);
}

static void put_request(FILE *out, const struct patch *patch)
{
	const struct replacement *replacement = patch->replacement;
	const struct probe *probe = patch->probe;
	fprintf(out, "%s %u %" PRId64,
		replacement   ? "replacement"
		: probe	      ? "probe"
		: patch->wait ? "wait"
			      : "edit",
		patch->id, patch->time);
	if (replacement) {
		put_replacement(out, replacement);
	} else if (probe) {
		put_text(out, probe->print);
		put_text(out, probe->condition);
		put_text(out, probe->hook);
	} else if (patch->wait) {
		wait_put(out, &patch->wait->set);
	}
}

static void put_hunk(FILE *out, const struct hunk *hunk)
{
	fputs(" hunk", out);
	put_text(out, hunk->name);
	fprintf(out, " %" PRIu64, hunk->function_size);
	put_hex(out, &hunk->digest, sizeof hunk->digest);
	fprintf(out, " %" PRIu64, hunk->offset);
	if (hunk->after.size) {
		put_hex(out, hunk->before.data, hunk->before.size);
		put_hex(out, hunk->after.data, hunk->after.size);
	}
	if (hunk->annex.content.size) {
		fprintf(out, " annex %#" PRIx64, hunk->annex.address);
		put_hex(out, hunk->annex.content.data, hunk->annex.content.size);
	}
}

static void put_binding(FILE *out, const struct patch *patch, const struct binding *binding)
{
	fprintf(out, " binding %s %u %#" PRIx64, strategy_names[binding->strategy], binding->device,
		binding->module_id);
	for (const struct range *range = binding->ranges;
	     range < binding->ranges + binding->range_count; range++) {
		fprintf(out, " range %zu %#" PRIx64, range->hunk, range->site.address);
		if (range->size && !patch->hunks[range->hunk].after.size) {
			put_hex(out, range->before, range->size);
			put_hex(out, range->after, range->size);
		}
	}
	if (binding->strategy == STRATEGY_REDIRECT)
		fprintf(out, " rule %" PRIu64 " %#" PRIx64 " %#" PRIx64, binding->rule.id,
			binding->rule.address, binding->rule.module_id);
	if (binding->allocation.end)
		fprintf(out, " room %#" PRIx64 " %#" PRIx64, binding->allocation.start,
			binding->allocation.end);
	for (size_t i = 0; i < binding->kernel_count; i++)
		fprintf(out, " kernel %#" PRIx64, binding->kernels[i]);
	for (size_t i = 0; i < binding->variable_count; i++) {
		const struct variable *variable = &binding->variables[i];
		fputs(" variable", out);
		put_text(out, variable->name);
		fprintf(out, " %#" PRIx64 " %" PRIu64, variable->address, variable->size);
	}
	if (patch->probe)
		fprintf(out, " counters %#" PRIx64 " %#" PRIx64 " %#" PRIx64, binding->counters,
			binding->ring.start, binding->ring.end);
}

char *record_of_patch(const struct patch *patch)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		abort();
	put_request(out, patch);
	for (size_t i = 0; i < patch->hunk_count; i++)
		put_hunk(out, &patch->hunks[i]);
	for (size_t i = 0; i < patch->binding_count; i++)
		put_binding(out, patch, &patch->bindings[i]);
	fputc('\n', out);
	if (ferror(out) || fclose(out))
		abort();
	return text;
}
