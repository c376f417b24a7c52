#include "engine/redirects.h"

#include <time.h>

#include "base/cancel.h"

enum { ABANDONING_MS = 1000 };

struct binding *patch_bind_rule(struct patch *patch, struct function *kernel,
				const struct listed_rule *rule)
{
	struct site site = site_of(kernel);
	struct binding *binding = patch_bind(patch, site.device, site.module_id);
	*APPEND(patch->hunks, patch->hunk_count) =
		(struct hunk){ site.name, site.size, site.digest };
	binding->strategy = STRATEGY_REDIRECT;
	binding->rule =
		(struct bound_rule){ rule->report.rule, rule->new_address, rule->new_module };
	binding_add_range(binding, patch, patch->hunk_count - 1, site.address);
	return binding;
}

static bool is_working(const struct listed_rule *rule)
{
	return rule->report.state != RULE_IDLE && rule->address;
}

static struct listed_rule *rule_of(const struct binding *binding, struct listed_rule *rules,
				   size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (rules[i].report.rule == binding->rule.id && is_working(&rules[i]) &&
		    rules[i].address == binding->ranges->site.address)
			return &rules[i];
	return NULL;
}

struct error *redirect_pause(struct program *program, const struct patch *patch, bool pause)
{
	struct bound_rule *rule = &patch_redirect(patch)->rule;
	struct rule_switch order = { rule->id, pause ? RULE_PAUSED : RULE_IN_FORCE, patch->id };
	struct error *err = program->backend->ops->rules->switch_rules(program->backend, &order, 1);
	rule->is_paused = pause || err;
	return err;
}

static void verify(struct program *program, struct patch *patch, struct listed_rule *rule)
{
	struct binding *binding = patch_binding(patch);
	if (patch_state(patch) != PATCH_APPLIED)
		program_note_state(program, patch, rule ? PATCH_APPLIED : PATCH_REMOVED);
	else if (!rule)
		program_note_gone(program, patch, binding->ranges);
	if (!rule)
		return;
	binding->rule.launches = rule->report.launches;
	binding->rule.missed = rule->report.missed;
	memcpy(binding->rule.miss, rule->report.miss, sizeof binding->rule.miss);
	binding->rule.is_counted = true;
	binding->rule.is_paused = rule->report.state == RULE_PAUSED;
	/* Resume a rule that a comparison paused and failed to resume. */
	if (binding->rule.is_paused && !binding->rule.is_compared)
		free(redirect_pause(program, patch, false));
	rule->address = 0;
}

/*
 * Makes a patch for a rule whose journal was lost. The patch's cubin has this process's addresses,
 * so the patch can be reverted but not applied elsewhere.
 */
static void adopt(struct program *program, struct listed_rule *rule)
{
	struct function *kernel = catalog_at(&program->catalog, rule->address),
			*new = catalog_at(&program->catalog, rule->new_address);
	if (!kernel || !new)
		return;
	struct replacement replacement = { xstrdup(kernel->elf.name), xstrdup(new->elf.name),
					   xstrdup("a file that a lost journal named") };
	CLEANUP(patch_free)
	struct patch patch = { .time = time(NULL),
			       .replacement = xmemdup(&replacement, sizeof replacement) };
	patch_bind_rule(&patch, kernel, rule);
	autofree struct error *err =
		program_copy_image(program, new->module, &patch.replacement->cubin);
	if (!err)
		err = program_record(program, &patch);
	if (!err)
		verify(program, &program->patches.items[program->patches.count - 1], rule);
}

static void link_kernels(struct program *program)
{
	const struct patch_list *patches = &program->patches;
	for (size_t i = 0; i < program->catalog.loaded_count; i++)
		program->catalog.loaded[i]->redirect = 0;
	for (const struct patch *patch = patches->items;
	     patches->elaborate && patch < patches->items + patches->count; patch++) {
		const struct binding *binding = patch_redirect(patch);
		struct function *kernel =
			binding && patch_state(patch) == PATCH_APPLIED
				? catalog_at(&program->catalog, binding->ranges->site.address)
				: NULL;
		if (kernel)
			kernel->redirect = binding->rule.address;
	}
}

static bool may_have_rules(const struct program *program)
{
	bool any = false;
	for (size_t i = 0; i < program->catalog.module_count; i++)
		any |= program->catalog.modules[i]->is_redirects;
	for (size_t i = 0; program->patches.elaborate && i < program->patches.count; i++)
		any |= patch_redirect(&program->patches.items[i]) != NULL;
	return any && program->backend->ops->rules;
}

void redirects_verify(struct program *program)
{
	autofree struct listed_rule *rules = NULL;
	size_t count = 0;
	bool asks = may_have_rules(program);
	autofree struct error *unlisted =
		asks ? program->backend->ops->rules->list(program->backend, &rules, &count) : NULL;
	for (size_t i = 0; asks && !unlisted && i < program->patches.count; i++) {
		struct patch *patch = &program->patches.items[i];
		if (patch_redirect(patch) && !patch->removed)
			verify(program, patch, rule_of(patch_redirect(patch), rules, count));
	}
	for (size_t i = 0; i < count; i++)
		if (is_working(&rules[i]))
			adopt(program, &rules[i]);
	link_kernels(program);
}

static int compare_tallies(const void *one, const void *other)
{
	uint64_t a = ((const struct launch_tally *)one)->address,
		 b = ((const struct launch_tally *)other)->address;
	return (a > b) - (a < b);
}

void launch_tallies_sort(struct launch_tally *tallies, size_t count)
{
	if (count)
		qsort(tallies, count, sizeof *tallies, compare_tallies);
}

uint64_t launch_tallies_find(const struct launch_tally *tallies, size_t count, uint64_t address)
{
	const struct launch_tally *own = count ? bsearch(&(struct launch_tally){ address }, tallies,
							 count, sizeof *tallies, compare_tallies)
					       : NULL;
	return own ? own->launches : 0;
}

void program_count_launches(struct program *program)
{
	const struct rule_ops *ops = program->backend->ops->rules;
	autofree struct launch_tally *tallies = NULL;
	size_t count = 0;
	autofree struct error *err =
		ops ? ops->count_launches(program->backend, &tallies, &count) : NULL;
	program->catalog.counts_launches = ops && !err;
	launch_tallies_sort(tallies, count);
	for (size_t i = 0; i < program->catalog.loaded_count; i++) {
		struct function *function = program->catalog.loaded[i];
		function->launches = launch_tallies_find(tallies, count, function->elf.address);
	}
}

void program_forget_launches(struct program *program)
{
	for (size_t i = 0; program->catalog.counts_launches && i < program->catalog.loaded_count;
	     i++)
		program->catalog.loaded[i]->launches = 0;
	program->catalog.counts_launches = false;
}

void redirects_abandon(struct program *program)
{
	struct cancel_token *token = TAKE(cancel_token);
	program->backend->ops->rules->collect(program->backend, ABANDONING_MS,
					      &(struct commit_result){ 0 });
	cancel_token = token;
}
