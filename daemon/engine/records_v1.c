#include "engine/records_v1.h"

#include "engine/record_words.h"

static bool take_range(char **line, struct patch *patch)
{
	struct hunk *hunk = APPEND(patch->hunks, patch->hunk_count);
	uint64_t device, module_id, address;
	if (!take_text(line, &hunk->name) || !take_number(line, UINT32_MAX, &device) ||
	    !take_number(line, UINT64_MAX, &module_id) ||
	    !take_number(line, UINT64_MAX, &address) ||
	    !take_number(line, UINT32_MAX, &hunk->function_size) ||
	    !take_digest(line, &hunk->digest) || !take_change(line, true, hunk) ||
	    !take_annex(line, &hunk->annex))
		return false;
	struct binding *binding = patch_bind(patch, (uint32_t)device, module_id);
	hunk->annex.address -= address;
	binding_add_range(binding, patch, patch->hunk_count - 1, address);
	if (hunk->annex.content.size)
		binding->strategy = STRATEGY_TRAMPOLINE;
	return true;
}

/*
 * Turns a patch that the previous record described as an edit into jumps: the ranges take ownership
 * of the hunks' bytes.
 */
static bool make_jumps(struct patch *patch, enum strategy strategy)
{
	for (size_t i = 0; i < patch->hunk_count; i++)
		if (patch->hunks[i].after.size != INSTRUCTION_SIZE)
			return false;
	for (size_t i = 0; i < patch->hunk_count; i++)
		patch->hunks[i].before = patch->hunks[i].after = (struct bytes){ 0 };
	patch->bindings->strategy = strategy;
	return patch->binding_count == 1;
}

static bool take_linked_replacement(char *line, struct patch *patch)
{
	struct binding *binding = patch->bindings;
	uint64_t kernels;
	if (!make_jumps(patch, STRATEGY_ENTRY_JUMP) || !take_replacement(&line, patch) ||
	    !take_span(&line, &binding->allocation) || !take_number(&line, UINT32_MAX, &kernels))
		return false;
	while (kernels--)
		if (!take_number(&line, INT64_MAX, APPEND(binding->kernels, binding->kernel_count)))
			return false;
	while (line)
		if (!take_variable(&line, binding))
			return false;
	return true;
}

bool record_v1_take(const char *kind, uint32_t id, char *line, struct patch_list *patches)
{
	struct patch *patch;
	if (strcmp(kind, "patch") == 0) {
		patch = take_patch_start(&line, id, patches);
		while (patch && line)
			if (!take_range(&line, patch))
				return false;
		return patch;
	}
	patch = patch_list_find(patches, id);
	if (!patch || patch->replacement || patch->probe)
		return false;
	if (strcmp(kind, "replacement") == 0)
		return take_linked_replacement(line, patch);
	struct binding *binding = patch->bindings;
	return strcmp(kind, "probe") == 0 && make_jumps(patch, STRATEGY_TRAMPOLINE) &&
	       take_probe(&line, patch) && take_span(&line, &binding->allocation) &&
	       take_number(&line, INT64_MAX, &binding->counters) &&
	       take_span(&line, &binding->ring);
}
