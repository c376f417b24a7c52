#include "timer/comparison.h"

#include <inttypes.h>

#include "backend/hooks.h"
#include "base/cancel.h"
#include "base/random.h"
#include "engine/commit.h"
#include "engine/redirects.h"
#include "engine/temporary.h"
#include "timer/pace.h"
#include "timer/recorded.h"
#include "timer/stamped.h"

void comparison_free(struct comparison *comparison)
{
	sample_free(&comparison->with);
	sample_free(&comparison->without);
	sample_free(&comparison->differences);
	sample_free(&comparison->paces[0]);
	sample_free(&comparison->paces[1]);
}

/*
 * Restores the old code by a temporary patch, so that the journal is correct whenever the daemon
 * dies.
 */
static struct error *cover(struct comparison *comparison)
{
	struct program_lock *lock = comparison->timer.batch.lock;
	CLEANUP(draft_free) struct draft draft = { lock->program };
	const struct patch *made;
	struct commit_result result;
	TRY(lock_begin(lock));
	TRY(revert_draft(&draft, &(struct id_list){ &comparison->patch, 1 }));
	TRY(draft_apply(&draft, &comparison->timer.options, &made, &result));
	comparison->cover = made ? made->id : 0;
	if (made) {
		struct patch *own = patch_list_find(&lock->program->patches, made->id);
		own->temporary = true;
		own->covers = comparison->patch;
	}
	return NULL;
}

static struct error *uncover(struct comparison *comparison)
{
	if (comparison->cover)
		TRY(temporaries_withdraw(comparison->timer.batch.lock,
					 &(struct id_list){ &comparison->cover, 1 },
					 &comparison->timer.options));
	comparison->cover = 0;
	return NULL;
}

static struct error *check_timers(const struct comparison *comparison)
{
	TRY(timer_check(&comparison->timer));
	return comparison->old.stamps ? timer_check(&comparison->old) : NULL;
}

/*
 * With probes, each kernel of a redirect has its own log, which the other kernel's queued launches
 * do not reach. Any other kernel has one log, so its turn starts only once the queued work has
 * ended.
 */
static struct error *switch_rule(struct comparison *comparison, bool with)
{
	struct program_lock *lock = comparison->timer.batch.lock;
	TRY(lock_begin(lock));
	TRY(check_timers(comparison));
	const struct patch *patch = patch_list_find(&lock->program->patches, comparison->patch);
	struct code_unit unit = function_unit(
		catalog_at(&lock->program->catalog, patch_first_range(patch)->site.address));
	TRY(redirect_pause(lock->program, patch, !with));
	program_end(lock->program);
	return comparison->old.stamps || !timer_has_probes(&comparison->timer)
		       ? NULL
		       : hooks_await_work(comparison->timer.batch.live, &unit,
					  comparison->timer.options.timeout_ms);
}

/*
 * Puts the redirect's rule in force again. A detach does that too, and a revert or a later
 * replacement leaves nothing to resume.
 */
static struct error *resume(struct comparison *comparison)
{
	struct program_lock *lock = comparison->timer.batch.lock;
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct error *err = lock_acquire(lock);
	cancel_token = token;
	const struct patch *patch =
		err ? NULL : patch_list_find(&lock->program->patches, comparison->patch);
	struct binding *binding = patch ? patch_redirect(patch) : NULL;
	if (!binding)
		return NULL;
	binding->rule.is_compared = false;
	if (binding->rule.is_paused && patch_state(patch) == PATCH_APPLIED)
		err = redirect_pause(lock->program, patch, false);
	struct live_state state = live_state(comparison->timer.batch.live);
	if (!err || err->code == ERR_MODULE_GONE || !state.has_agent ||
	    state.condition == LIVE_EXITED)
		return NULL;
	return error_new(ERR_STATE_UNKNOWN,
			 "the old kernel may still run in place of patch %u, until cudaliv patches "
			 "or a detach puts that right: %s",
			 comparison->patch, err->message);
}

static struct error *switch_to(struct comparison *comparison, bool with)
{
	if (comparison->is_redirect)
		return switch_rule(comparison, with);
	TRY(timer_check(&comparison->timer));
	if (with == !comparison->cover)
		return NULL;
	TRY(with ? uncover(comparison) : cover(comparison));
	program_end(comparison->timer.batch.lock->program);
	comparison->timer.needed[1] = comparison->cover;
	timer_accept_changes(&comparison->timer);
	return NULL;
}

static bool same_probes(const struct batch *one, const struct batch *other)
{
	for (size_t i = 0; one->site_count == other->site_count && i < one->site_count; i++)
		if (one->sites[i].offset != other->sites[i].offset ||
		    strcmp(one->sites[i].trampoline.script.text,
			   other->sites[i].trampoline.script.text) != 0)
			return false;
	return one->site_count == other->site_count;
}

/* Gives the address of the patch's kernel as text. The caller frees *ret. */
static struct error *find_kernel(const struct comparison *comparison, char **ret)
{
	const struct patch_list *patches = &comparison->timer.batch.lock->program->patches;
	TRY(id_list_check(&(struct id_list){ &(uint32_t){ comparison->patch }, 1 }, patches));
	const struct patch *patch = patch_list_find(patches, comparison->patch);
	const struct range *range = patch_first_range(patch);
	if (patch->probe || (patch->replacement && range))
		return error_new(
			ERR_UNSAFE,
			"patch %u is a probe or a replacement by an entry jump, which cannot "
			"be switched quickly; compare a redirect, or a patch from write, edit or "
			"apply",
			patch->id);
	if (!range)
		return error_new(
			ERR_MODULE_GONE,
			"patch %u is not in the program; cudaliv patches lists those that are",
			patch->id);
	*ret = xasprintf("%#" PRIx64, range->site.address);
	return NULL;
}

/* The same probes must be safe in both versions, which are read before the lock is released. */
static struct error *try_start(struct comparison *comparison, const char *kernel,
			       struct timer *other)
{
	autofree char *own = NULL;
	TRY(find_kernel(comparison, &own));
	TRY(cover(comparison));
	TRY(stamped_resolve(other, kernel ? kernel : own));
	TRY(uncover(comparison));
	TRY(stamped_resolve(&comparison->timer, kernel ? kernel : own));
	TRY(stamped_build(other));
	TRY(stamped_build(&comparison->timer));
	if (!same_probes(&other->batch, &comparison->timer.batch))
		return error_new(ERR_UNSAFE,
				 "patch %u changes the kernel's entry or exits, where the timer's "
				 "probes go; run cudaliv time before and after it instead",
				 comparison->patch);
	return stamped_install(&comparison->timer);
}

static struct error *start_redirect(struct comparison *comparison, struct binding *binding,
				    const char *kernel)
{
	const struct catalog *catalog = &comparison->timer.batch.lock->program->catalog;
	struct entries entries = { binding->ranges->site.address, binding->rule.address };
	autofree char *old = xasprintf("%#" PRIx64, entries.old);
	autofree char *new = xasprintf("%#" PRIx64, entries.new);
	struct location at = { 0 };
	if (binding->rule.is_compared)
		return error_new(ERR_BUSY,
				 "cudaliv compare is using patch %u already; wait for its end, or "
				 "interrupt it",
				 comparison->patch);
	comparison->is_redirect = binding->rule.is_compared = true;
	if (!timer_has_probes(&comparison->timer))
		return recorded_start(&comparison->timer, kernel ? kernel : old);
	if (kernel)
		TRY(location_find(catalog, kernel, &at));
	if (kernel && (at.offset || !entries_have(entries, at.function->elf.address)))
		return stamped_start(&comparison->timer, kernel);
	comparison->old = comparison->timer;
	comparison->old.batch.beneath = comparison->patch;
	TRY(stamped_start(&comparison->timer, new));
	return error_prefix(stamped_start(&comparison->old, old), "in the old kernel, ");
}

static struct error *start(struct comparison *comparison, const char *kernel)
{
	struct program_lock *lock = comparison->timer.batch.lock;
	struct timer other = comparison->timer;
	struct error *err;
	TRY(lock_begin(lock));
	const struct patch *patch = patch_list_find(&lock->program->patches, comparison->patch);
	if (patch && patch_redirect(patch))
		return start_redirect(comparison, patch_redirect(patch), kernel);
	if (!timer_has_probes(&other)) {
		autofree char *own = NULL;
		TRY(find_kernel(comparison, &own));
		return recorded_start(&comparison->timer, kernel ? kernel : own);
	}
	do
		err = try_start(comparison, kernel, &other);
	while (lock_should_retry(other.batch.lock, &err));
	return error_first(err, timer_stop(&other));
}

static struct error *take_turn(struct comparison *comparison, bool with, double *difference)
{
	CLEANUP(sample_free) struct sample times = { 0 };
	struct sample *all = with ? &comparison->with : &comparison->without;
	struct sample *paces = &comparison->paces[!with];
	double pace;
	TRY(switch_to(comparison, with));
	/*
	 * Once a turn has yielded no pace, later turns skip the measurement, which would wait in
	 * vain.
	 */
	if (paces->count + 1 == comparison->differences.count) {
		TRY(pace_measure(&comparison->timer, &pace));
		if (pace > 0)
			*APPEND(paces->values, paces->count) = pace;
	}
	TRY(timer_has_probes(&comparison->timer)
		    ? stamped_sample(!with && comparison->old.stamps ? &comparison->old
								     : &comparison->timer,
				     false, &times)
		    : recorded_sample(&comparison->timer, &times));
	*difference += (with ? 1 : -1) * sample_quantile(&times, 0.5);
	sample_add_all(all, &times);
	return NULL;
}

/*
 * Runs one turn with the patch and one without. A coin decides the order, as chance_of_noise()
 * assumes: a load that rises and falls in step with a fixed order would look like the patch's
 * effect.
 *
 * Times from two sources cannot be mixed, so all rounds start again if CUPTI had to stop.
 */
static struct error *play_round(struct comparison *comparison)
{
	struct timer *timer = &comparison->timer;
	enum time_source source = timer->recorder.source;
	uint8_t coin;
	TRY(random_fill(&coin, sizeof coin));
	bool starts_with = coin % 2;
	double *difference = APPEND(comparison->differences.values, comparison->differences.count);
	TRY(take_turn(comparison, starts_with, difference));
	source = comparison->differences.count == 1 ? timer->recorder.source : source;
	TRY(take_turn(comparison, !starts_with, difference));
	if (source != timer->recorder.source)
		timer->wanted = timer->timed = comparison->with.count = comparison->without.count =
			comparison->differences.count = comparison->paces[0].count =
				comparison->paces[1].count = 0;
	return NULL;
}

static struct error *play(struct comparison *comparison, const char *kernel)
{
	comparison->timer.needed[0] = comparison->patch;
	TRY(start(comparison, kernel));
	while (comparison->differences.count < comparison->rounds)
		TRY(play_round(comparison));
	comparison->timer.wanted += comparison->old.wanted;
	comparison->timer.timed += comparison->old.timed;
	comparison->timer.untimable += comparison->old.untimable;
	return check_timers(comparison);
}

struct error *comparison_run(struct comparison *comparison, const char *kernel)
{
	struct error *err = play(comparison, kernel), *stuck = uncover(comparison);
	stuck = error_prefix(stuck, "patch %u may still cover patch %u: ", comparison->cover,
			     comparison->patch);
	if (comparison->is_redirect) {
		stuck = resume(comparison);
		stuck = error_first(stuck, timer_stop(&comparison->old));
	}
	return error_first(error_first(stuck, timer_stop(&comparison->timer)), err);
}
