#include "timer/timer.h"

#include <inttypes.h>

#include "engine/temporary.h"

static struct error *check_in_place(const struct patch_list *patches, uint32_t id, const char *what)
{
	const struct patch *patch = patch_list_find(patches, id);
	if (!patch)
		return error_new(ERR_NO_PATCH,
				 "another command has reverted patch %u, %s, so there are no "
				 "times; measure again",
				 id, what);
	if (patch_is_gone(patch))
		return error_new(ERR_MODULE_GONE,
				 "the module with patch %u, %s, was unloaded, so there are no "
				 "times; measure again",
				 id, what);
	return NULL;
}

static uint64_t count_changes(const struct catalog *catalog, struct function *kernel)
{
	const struct function *running = catalog_follow(catalog, kernel);
	return kernel->changes + running->module->changes +
	       (running == kernel ? 0 : running->changes);
}

void timer_bind(struct timer *timer, struct function *kernel)
{
	timer->site = site_of(kernel);
	timer->batch.lock->program->patches.timers++;
	timer_accept_changes(timer);
}

void timer_accept_changes(struct timer *timer)
{
	const struct catalog *catalog = &timer->batch.lock->program->catalog;
	struct function *kernel = catalog_at(catalog, timer->site.address);
	if (kernel)
		timer->changes = count_changes(catalog, kernel);
}

struct error *timer_check(const struct timer *timer)
{
	const struct batch *batch = &timer->batch;
	const struct patch_list *patches = &batch->lock->program->patches;
	for (size_t i = 0; i < ARRAY_SIZE(timer->needed); i++)
		if (timer->needed[i])
			TRY(check_in_place(patches, timer->needed[i],
					   "which the comparison needs"));
	for (size_t i = 0; i < batch->site_count; i++)
		TRY(check_in_place(patches, batch->sites[i].patch, "a probe of the timer"));
	const struct catalog *catalog = &batch->lock->program->catalog;
	struct function *kernel = catalog_at(catalog, timer->site.address);
	if (!kernel || !site_is(&timer->site, kernel))
		return error_new(
			ERR_MODULE_GONE,
			"the kernel's module was unloaded, so there are no times; measure again");
	if (count_changes(catalog, kernel) != timer->changes)
		return error_new(ERR_MISMATCH, "another command has changed the kernel, so the "
					       "times would mix two versions; measure again");
	return NULL;
}

void timer_explain(const struct timer *timer, struct words *warnings)
{
	recorder_explain(&timer->recorder, warnings);
	if (timer->timed < timer->wanted)
		words_add(
			warnings,
			"only %" PRIu64 " of %" PRIu64 " launches were timed, since %s %u ms; %s",
			timer->timed, timer->wanted,
			timer->patient ? "no further one came for" : "no more came in",
			timer->options.timeout_ms,
			timer->patient
				? "if the program still launches the kernel, give a long --timeout"
				: "raise --timeout, or give --launches without it to wait for them "
				  "all");
	if (timer->untimable)
		words_add(warnings, "%" PRIu64 " launches were left out: each " UNTIMABLE,
			  timer->untimable);
}

struct error *timer_stop(struct timer *timer)
{
	struct batch *batch = &timer->batch;
	autofree uint32_t *ids = NULL;
	size_t count = 0;
	struct error *err = NULL;
	for (size_t i = 0; timer->stamps && i < batch->site_count; i++)
		*APPEND(ids, count) = batch->sites[i].patch;
	if (count)
		err = error_prefix(
			temporaries_withdraw(batch->lock, &(struct id_list){ ids, count },
					     &timer->options),
			"the timer's probes, from patch %u on, may still be in place: ", *ids);
	recorder_stop(&timer->recorder);
	if (timer->site.name && batch->lock->is_held)
		batch->lock->program->patches.timers--;
	free(TAKE(timer->site.name));
	batch_free(batch);
	return err;
}
