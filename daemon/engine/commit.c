#include "engine/commit.h"

#include <time.h>

#include "base/cancel.h"
#include "engine/plan.h"
#include "engine/redirects.h"

static void add_change(struct draft *draft, const struct binding *binding, uint32_t patch,
		       enum rule_state state)
{
	*APPEND(draft->switches, draft->switch_count) =
		(struct rule_switch){ binding->rule.id, state, patch };
	*APPEND(draft->redirected, draft->redirected_count) = binding->ranges->site.address;
}

void draft_raise_rule(struct draft *draft, const struct binding *binding, uint32_t patch)
{
	add_change(draft, binding, patch, RULE_IN_FORCE);
}

void draft_drop_rule(struct draft *draft, const struct binding *binding, uint32_t patch)
{
	add_change(draft, binding, patch, RULE_IDLE);
}

static struct error *switch_rules(const struct draft *draft, bool back)
{
	struct backend *backend = draft->program->backend;
	size_t count = draft->switch_count;
	autofree struct rule_switch *switches = xmemdup(draft->switches, count * sizeof *switches);
	for (size_t i = 0; back && i < count; i++)
		switches[i].state = switches[i].state == RULE_IDLE ? RULE_IN_FORCE : RULE_IDLE;
	return backend->ops->rules->switch_rules(backend, switches, count);
}

/*
 * A kernel that changes between an entry jump and a redirect must not run its original code in
 * between. So an entry jump is written before the rules are switched, and removed after.
 */
static struct error *switch_and_write(struct draft *draft, const struct change_options *options,
				      struct error *(*write)(struct draft *,
							     const struct change_options *,
							     struct commit_result *),
				      struct commit_result *result)
{
	struct backend *backend = draft->program->backend;
	if (draft->content) {
		TRY(backend->ops->rules->switch_rules(backend, draft->switches, 0));
		TRY(write(draft, options, result));
		return commit_half_done(switch_rules(draft, false));
	}
	TRY(switch_rules(draft, false));
	struct error *err = draft->copy_count ? write(draft, options, result) : NULL;
	if (!err || error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		return err;
	return error_first(commit_half_done(switch_rules(draft, true)), err);
}

static struct error *redirects_commit(struct draft *draft, const struct change_options *options,
				      struct error *(*write)(struct draft *,
							     const struct change_options *,
							     struct commit_result *),
				      struct commit_result *result)
{
	struct backend *backend = draft->program->backend;
	*result = (struct commit_result){ .flushed = true };
	draft->program->sites_checked = false;
	TRY(switch_and_write(draft, options, write, result));
	draft_count_changes(draft);
	struct cancel_token *token = TAKE(cancel_token);
	backend->ops->rules->collect(backend, options->now ? 0 : options->timeout_ms, result);
	cancel_token = token;
	return NULL;
}

static struct error *write_code(struct draft *draft, const struct change_options *options,
				struct commit_result *result)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	TRY(plan_make(draft, &plan));
	return plan_commit(&plan, draft, options, result);
}

struct error *draft_commit(struct draft *draft, const struct change_options *options,
			   struct commit_result *result)
{
	if (draft->switch_count)
		return redirects_commit(draft, options, write_code, result);
	return draft->copy_count ? write_code(draft, options, result) : NULL;
}

static struct patch patch_from(const struct plan *plan)
{
	struct patch patch = { .time = time(NULL) };
	for (size_t i = 0; i < plan->write_count; i++) {
		const struct code_write *write = &plan->writes[i];
		const struct function_copy *copy = plan->owners[i];
		struct range range = {
			.site = site_of(copy->function),
			.offset = write->offset,
			.size = write->size,
			.before = xmemdup(write->before, write->size),
			.after = xmemdup(write->after, write->size),
		};
		if (copy->annex && (!i || plan->owners[i - 1] != copy))
			range.annex = (struct annex){ copy->allocation.address,
						      { xmemdup(copy->annex, copy->allocation.size),
							copy->allocation.size } };
		patch_take_range(&patch, &range);
	}
	return patch;
}

static struct error *check_in_use(const struct plan *plan, const struct patch_list *patches)
{
	for (size_t i = 0; i < plan->write_count; i++) {
		const struct code_write *write = &plan->writes[i];
		for (uint64_t at = 0; at < write->size; at += INSTRUCTION_SIZE)
			TRY(patch_list_check_in_use(patches, plan->owners[i]->function,
						    write->offset + at));
	}
	return NULL;
}

struct error *draft_check(const struct draft *draft)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	TRY(plan_make(draft, &plan));
	return check_in_use(&plan, &draft->program->patches);
}

struct error *draft_apply(struct draft *draft, const struct change_options *options,
			  const struct patch **ret, struct commit_result *result)
{
	struct program *program = draft->program;
	struct patch_list *patches = &program->patches;
	CLEANUP(plan_free) struct plan plan = { 0 };
	*ret = NULL;
	TRY(plan_make(draft, &plan));
	/* Even with nothing to write there is a commit, since an earlier write may be unflushed. */
	if (!plan.write_count)
		return plan_commit(&plan, draft, options, result);

	TRY(check_in_use(&plan, patches));
	CLEANUP(patch_free) struct patch fresh = patch_from(&plan);
	TRY(program_record(program, &fresh));
	struct patch *patch = &patches->items[patches->count - 1];
	struct error *err = plan_commit(&plan, draft, options, result);
	if (!err) {
		program_note_state(program, patch, PATCH_APPLIED);
		*ret = patch;
	} else if (error_exit_status(err->code) != EXIT_STATE_UNKNOWN) {
		program_note_state(program, patch, PATCH_REMOVED);
		patch_list_sweep(patches);
	}
	return err;
}

struct error *commit_half_done(struct error *err)
{
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	return error_prefix(err, "a part of the change is in place, and cudaliv patches tells "
				 "which: ");
}
