#include "engine/patch.h"

const char *const strategy_names[] = { "in-place", "trampoline", "entry-jump", "redirect" };

bool site_is(const struct site *site, struct function *function)
{
	return function && function->elf.address == site->address &&
	       function->elf.size == site->size && strcmp(function->elf.name, site->name) == 0 &&
	       !memcmp(function_digest(function), &site->digest, sizeof site->digest);
}

struct site site_of(struct function *function)
{
	return (struct site){
		.name = xstrdup(function->elf.name),
		.address = function->elf.address,
		.size = function->elf.size,
		.module_id = function->module->info.id,
		.device = function->module->info.device,
		.digest = *function_digest(function),
	};
}

bool range_is_in(const struct range *range, const struct function *function)
{
	return !range->gone && range->site.address == function->elf.address;
}

struct binding *patch_bind(struct patch *patch, uint32_t device, uint64_t module_id)
{
	for (size_t i = 0; i < patch->binding_count; i++)
		if (patch->bindings[i].module_id == module_id &&
		    patch->bindings[i].device == device)
			return &patch->bindings[i];
	struct binding *binding = APPEND(patch->bindings, patch->binding_count);
	*binding = (struct binding){ STRATEGY_IN_PLACE, PATCH_APPLYING, device, module_id };
	return binding;
}

struct range *binding_add_range(struct binding *binding, const struct patch *patch, size_t hunk,
				uint64_t address)
{
	const struct hunk *own = &patch->hunks[hunk];
	struct range *range = APPEND(binding->ranges, binding->range_count);
	*range = (struct range){
		.site = { own->name, address, own->function_size, binding->module_id,
			  binding->device, own->digest },
		.offset = own->offset,
		.size = own->after.size ? own->after.size : INSTRUCTION_SIZE,
		.before = own->before.data,
		.after = own->after.data,
		.hunk = hunk,
		.binding = (size_t)(binding - patch->bindings),
	};
	if (binding->strategy == STRATEGY_REDIRECT) {
		range->size = 0;
		range->before = xcalloc(1, 1);
		range->after = xcalloc(1, 1);
	}
	if (own->annex.content.size)
		range->annex = (struct annex){ address + own->annex.address, own->annex.content };
	return range;
}

struct binding *patch_take_range(struct patch *patch, const struct range *range)
{
	const struct site *site = &range->site;
	struct binding *binding = patch_bind(patch, site->device, site->module_id);
	struct hunk *hunk = APPEND(patch->hunks, patch->hunk_count);
	*hunk = (struct hunk){ site->name, site->size, site->digest, range->offset };
	if (!patch->replacement && !patch->probe) {
		hunk->before = (struct bytes){ range->before, range->size };
		hunk->after = (struct bytes){ range->after, range->size };
	}
	hunk->annex = (struct annex){ range->annex.address - site->address, range->annex.content };
	struct range *own = binding_add_range(binding, patch, patch->hunk_count - 1, site->address);
	own->before = range->before;
	own->after = range->after;
	if (patch->replacement)
		binding->strategy = STRATEGY_ENTRY_JUMP;
	else if (patch->probe || range->annex.content.size)
		binding->strategy = STRATEGY_TRAMPOLINE;
	return binding;
}

struct range *patch_first_range(const struct patch *patch)
{
	struct range *range = NULL;
	while (patch_next_range(patch, &range) && range->gone)
		;
	return range;
}

struct binding *patch_binding(const struct patch *patch)
{
	const struct range *range = patch_first_range(patch);
	return range ? &patch->bindings[range->binding] : NULL;
}

struct binding *patch_redirect(const struct patch *patch)
{
	struct binding *binding = patch->replacement ? patch_binding(patch) : NULL;
	return binding && binding->strategy == STRATEGY_REDIRECT ? binding : NULL;
}

bool patch_depends_on(const struct patch *patch, const struct patch *redirect)
{
	const struct binding *binding = patch->id > redirect->id ? patch_redirect(redirect) : NULL;
	for (struct range *range = NULL; binding && patch_next_range(patch, &range);)
		if (!range->gone && range->site.module_id == binding->rule.module_id)
			return true;
	return false;
}

bool patch_is_elaborate(const struct patch *patch)
{
	for (size_t i = 0; i < patch->binding_count; i++)
		if (patch->bindings[i].strategy != STRATEGY_IN_PLACE)
			return true;
	return false;
}

bool patch_is_gone(const struct patch *patch)
{
	return patch->binding_count && !patch_first_range(patch);
}

bool patch_replaces_in(const struct patch *patch, const struct module *module)
{
	const struct range *range = patch->replacement ? patch_first_range(patch) : NULL;
	for (size_t i = 0; range && i < module->function_count; i++)
		if (range_is_in(range, &module->functions[i]))
			return true;
	return false;
}

enum patch_state patch_state(const struct patch *patch)
{
	enum patch_state state = patch->removed ? PATCH_REMOVED : PATCH_WAITING;
	for (size_t i = 0; i < patch->binding_count; i++)
		state = MAX(state, patch->bindings[i].state);
	return state;
}

const char *patch_state_name(enum patch_state state)
{
	static const char *const names[] = {
		[PATCH_WAITING] = "waiting",	 [PATCH_APPLIED] = "applied",
		[PATCH_PARTIAL] = "partial",	 [PATCH_APPLYING] = "applying",
		[PATCH_REVERTING] = "reverting", [PATCH_REMOVED] = "removed",
	};
	return names[state];
}

static void probe_destroy(struct probe *probe)
{
	if (!probe)
		return;
	free(probe->print);
	free(probe->condition);
	free(probe->hook);
	free(probe);
}

struct span patch_allocation(const struct patch *patch)
{
	const struct binding *binding = patch_binding(patch);
	return binding ? binding->allocation : (struct span){ 0 };
}

static void duplicate(struct bytes *bytes)
{
	bytes->data = bytes->size ? xmemdup(bytes->data, bytes->size) : NULL;
}

static void copy_binding(const struct binding *binding, struct patch *into)
{
	struct binding *copy = APPEND(into->bindings, into->binding_count);
	*copy = *binding;
	copy->ranges = NULL;
	copy->range_count = 0;
	copy->kernels = xmemdup(binding->kernels, binding->kernel_count * sizeof *copy->kernels);
	copy->variables =
		xmemdup(binding->variables, binding->variable_count * sizeof *copy->variables);
	for (size_t i = 0; i < copy->variable_count; i++)
		copy->variables[i].name = xstrdup(copy->variables[i].name);
	for (const struct range *range = binding->ranges;
	     range < binding->ranges + binding->range_count; range++) {
		struct range *own = binding_add_range(copy, into, range->hunk, range->site.address);
		own->gone = range->gone;
		if (!own->after) {
			own->before = xmemdup(range->before, range->size);
			own->after = xmemdup(range->after, range->size);
		}
	}
}

struct patch patch_copy(const struct patch *patch)
{
	struct patch copy = { patch->id, patch->time };
	const struct probe *probe = patch->probe;
	if (patch->replacement)
		copy.replacement = replacement_copy(patch->replacement);
	if (probe)
		copy.probe =
			xmemdup(&(struct probe){ xstrdup(probe->print), xstrdup(probe->condition),
						 xstrdup(probe->hook) },
				sizeof *probe);
	for (size_t i = 0; i < patch->hunk_count; i++) {
		struct hunk *hunk = APPEND(copy.hunks, copy.hunk_count);
		*hunk = patch->hunks[i];
		hunk->name = xstrdup(hunk->name);
		duplicate(&hunk->before);
		duplicate(&hunk->after);
		duplicate(&hunk->annex.content);
	}
	for (size_t i = 0; i < patch->binding_count; i++)
		copy_binding(&patch->bindings[i], &copy);
	return copy;
}

static void binding_free(struct binding *binding, const struct hunk *hunks)
{
	for (struct range *range = binding->ranges; range < binding->ranges + binding->range_count;
	     range++) {
		if (!hunks[range->hunk].after.data) {
			free(range->before);
			free(range->after);
		}
	}
	for (size_t i = 0; i < binding->variable_count; i++)
		free(binding->variables[i].name);
	free(binding->variables);
	free(binding->kernels);
	free(binding->ranges);
}

void patch_free(struct patch *patch)
{
	wait_destroy(patch->wait);
	probe_destroy(patch->probe);
	replacement_destroy(patch->replacement);
	for (size_t i = 0; i < patch->binding_count; i++)
		binding_free(&patch->bindings[i], patch->hunks);
	for (struct hunk *hunk = patch->hunks; hunk < patch->hunks + patch->hunk_count; hunk++) {
		free(hunk->name);
		bytes_free(&hunk->before);
		bytes_free(&hunk->after);
		bytes_free(&hunk->annex.content);
	}
	free(patch->bindings);
	free(patch->hunks);
	*patch = (struct patch){ 0 };
}
