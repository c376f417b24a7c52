#include "engine/selftest.h"

#include "backend/helper.h"
#include "backend/live.h"
#include "base/procfs.h"
#include "engine/revert.h"

struct trial {
	struct helper child;
	struct live *live;
	struct program program;
	char *note;
};

static const struct change_options options = { .timeout_ms = 1000 };

static struct error *expect_output(struct trial *trial, uint32_t value, const char *when)
{
	struct helper_reply reply;
	TRY(helper_call(&trial->child, (struct helper_request){ .op = HELPER_SAMPLE }, &reply));
	if (reply.value != value)
		return error_new(ERR_ROUTE,
				 "%s, the test kernel gave %#x and not %#x; do not patch with this "
				 "driver, and use one that docs/tested.md lists",
				 when, reply.value, value);
	trial->note = xasprintf("%s, every block on %s gives %#x", when, reply.text, value);
	return NULL;
}

static struct error *step_run(struct trial *trial)
{
	return expect_output(trial, HELPER_SAMPLE_VALUE, "before the write");
}

static struct error *step_attach(struct trial *trial)
{
	struct proc_stat stat = { 0 };
	proc_stat(trial->child.pid, &stat);
	TRY(live_open(trial->child.pid, stat.start_time, &trial->live));
	trial->program.backend = live_backend(trial->live);
	TRY(program_begin(&trial->program));
	trial->note = xasprintf("to process %d, a child of cudalived", trial->child.pid);
	return NULL;
}

static struct error *step_write(struct trial *trial)
{
	CLEANUP(draft_free) struct draft draft = { .program = &trial->program };
	uint32_t old = HELPER_SAMPLE_VALUE, changed = old + 1;
	struct location at;
	struct sheet *sheet;
	TRY(location_find(&trial->program.catalog, HELPER_SAMPLE_KERNEL, &at));
	TRY(draft_sheet(&draft, at.function, &sheet));
	uint8_t *constant = memmem(sheet->wanted, at.function->elf.size, &old, sizeof old);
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

size_t selftest_run(struct finding **ret)
{
	static const struct {
		const char *name;
		struct error *(*run)(struct trial *);
	} steps[] = {
		{ "test kernel", step_run }, { "attach", step_attach }, { "write", step_write },
		{ "revert", step_revert },   { "detach", step_detach },
	};
	struct trial trial = { 0 };
	size_t count = 0;
	*ret = xcalloc(ARRAY_SIZE(steps), sizeof **ret);
	for (bool failed = false; !failed && count < ARRAY_SIZE(steps); count++) {
		autofree struct error *err = steps[count].run(&trial);
		autofree char *note = TAKE(trial.note);
		finding_set(&(*ret)[count], steps[count].name, err, note);
		failed = err;
	}
	program_free(&trial.program);
	helper_stop(&trial.child);
	return count;
}
