#include "engine/selftest.h"

#include <inttypes.h>

#include "backend/helper.h"
#include "backend/live.h"
#include "base/procfs.h"
#include "base/words.h"
#include "engine/commit.h"
#include "engine/revert.h"

struct trial {
	struct helper child;
	struct live *live;
	struct program program;
	struct words agents_list, debuggers_list;
	char *note;
};

static const struct change_options options = { .timeout_ms = 1000 };

static struct error *expect_output(struct trial *trial, uint32_t value, const char *when)
{
	struct helper_reply reply;
	TRY(helper_call(&trial->child, (struct helper_request){ .op = HELPER_SAMPLE }, &reply));
	const char *declined = trial->live ? live_report(trial->live).declined : NULL;
	if (declined)
		return error_new(ERR_NO_FAST_ROUTE, "%s", declined);
	if (reply.value != value)
		return error_new(ERR_ROUTE,
				 "%s, the test kernel gave %#x and not %#x; do not patch with this "
				 "driver, and use one that docs/tested.md lists",
				 when, reply.value, value);
	trial->note = xasprintf("%s, every block on %s gives %#x", when, reply.text, value);
	return NULL;
}

static struct error *step_open(struct trial *trial)
{
	struct proc_stat stat = { 0 };
	TRY(expect_output(trial, HELPER_SAMPLE_VALUE, "before the write"));
	proc_stat(trial->child.pid, &stat);
	TRY(live_open(trial->child.pid, stat.start_time, &trial->live));
	trial->program.backend = live_backend(trial->live);
	return NULL;
}

static struct error *step_layout(struct trial *trial)
{
	trial->note = xstrdup("learned from one set of objects, and proven on another");
	return live_learn_layout(trial->live);
}

static struct error *attach(struct trial *trial, struct words *list)
{
	const struct catalog *catalog = &trial->program.catalog;
	live_end_request(trial->live);
	TRY(program_begin(&trial->program));
	for (size_t i = 0; i < catalog->function_count; i++) {
		struct function *function = catalog->functions[i];
		autofree char *code = function->loaded ? hex_format(function_digest(function),
								    sizeof(struct digest))
						       : NULL;
		words_add(list, "%s in module %#" PRIx64 " at %#" PRIx64 ", with the code %.16s",
			  function->elf.name, function->module->info.id, function->elf.address,
			  code ? code : "not loaded");
	}
	trial->note = xasprintf("to process %d, a child of cudalived", trial->child.pid);
	return NULL;
}

static struct error *step_agent(struct trial *trial)
{
	TRY(live_start_agent(trial->live));
	return attach(trial, &trial->agents_list);
}

static struct error *step_attach(struct trial *trial)
{
	program_end(&trial->program);
	live_stop_agent(trial->live);
	return attach(trial, &trial->debuggers_list);
}

static struct error *check_has_all(const struct words *list, const char *whose,
				   const struct words *other)
{
	for (size_t i = 0; i < other->count; i++)
		if (!words_have(list, other->items[i]))
			return error_new(ERR_ROUTE,
					 "the %s list lacks %s, so cudalive attaches through the "
					 "debugger from now on",
					 whose, other->items[i]);
	return NULL;
}

static struct error *step_lists(struct trial *trial)
{
	TRY(check_has_all(&trial->agents_list, "agent's", &trial->debuggers_list));
	TRY(check_has_all(&trial->debuggers_list, "debugger's", &trial->agents_list));
	trial->note = xasprintf(
		"the agent and the debugger list the same %zu kernels, addresses and code",
		trial->agents_list.count);
	return NULL;
}

static struct error *step_write(struct trial *trial)
{
	CLEANUP(draft_free) struct draft draft = { .program = &trial->program };
	uint32_t old = HELPER_SAMPLE_VALUE, changed = old + 1;
	struct location at;
	struct function_copy *copy;
	TRY(location_find(&trial->program.catalog, HELPER_SAMPLE_KERNEL, &at));
	TRY(draft_function_copy(&draft, at.function, &copy));
	uint8_t *constant = memmem(copy->wanted, at.function->elf.size, &old, sizeof old);
	if (!constant)
		return error_new(ERR_ROUTE,
				 "the test kernel's constant is not in its code, so nothing is "
				 "proven; please report this with the GPU's name");
	memcpy(constant, &changed, sizeof changed);
	const struct patch *patch;
	struct commit_result result;
	TRY(draft_apply(&draft, &options, &patch, &result));
	return expect_output(trial, changed, "after write and flush");
}

static struct error *step_revert(struct trial *trial)
{
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	TRY(revert_patches(&trial->program, NULL, &options, &result));
	return expect_output(trial, HELPER_SAMPLE_VALUE, "after the revert");
}

static struct error *step_detach(struct trial *trial)
{
	TRY(live_release(trial->live));
	return expect_output(trial, HELPER_SAMPLE_VALUE, "after the detach");
}

size_t selftest_run(enum route routes, struct finding **ret)
{
	static const struct {
		const char *name;
		struct error *(*run)(struct trial *);
		enum route needs, proves;
	} steps[] = {
		{ "test kernel", step_open, 0, ROUTE_ANY },
		{ "layout", step_layout, ROUTE_AGENT, ROUTE_AGENT },
		{ "agent attach", step_agent, ROUTE_AGENT, ROUTE_AGENT },
		{ "agent write", step_write, ROUTE_AGENT, ROUTE_AGENT },
		{ "agent revert", step_revert, ROUTE_AGENT, ROUTE_AGENT },
		{ "attach", step_attach, ROUTE_DEBUGGER, ROUTE_DEBUGGER },
		{ "lists", step_lists, ROUTE_ANY, ROUTE_AGENT },
		{ "write", step_write, ROUTE_DEBUGGER, ROUTE_DEBUGGER },
		{ "revert", step_revert, ROUTE_DEBUGGER, ROUTE_DEBUGGER },
		{ "detach", step_detach, ROUTE_DEBUGGER, ROUTE_DEBUGGER },
	};
	struct trial trial = { 0 };
	size_t count = 0;
	*ret = xcalloc(ARRAY_SIZE(steps), sizeof **ret);
	for (size_t i = 0; i < ARRAY_SIZE(steps) && routes; i++) {
		if (steps[i].needs & ~routes)
			continue;
		autofree struct error *err = steps[i].run(&trial);
		autofree char *note = TAKE(trial.note);
		finding_set(&(*ret)[count++], steps[i].name, steps[i].proves, err, note);
		if (err && err->code == ERR_ROUTE && steps[i].proves == ROUTE_AGENT)
			live_distrust_layout(trial.live);
		/* A patch that is left would spoil the other route's steps. */
		if (err)
			routes &= trial.program.patches.count ? 0 : ~steps[i].proves;
	}
	program_free(&trial.program);
	helper_stop(&trial.child);
	words_free(&trial.agents_list);
	words_free(&trial.debuggers_list);
	return count;
}
