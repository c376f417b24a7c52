#include "timer/contest.h"

#include <inttypes.h>

#include "backend/hooks.h"
#include "base/cancel.h"
#include "base/random.h"
#include "engine/redirects.h"
#include "engine/temporary.h"
#include "timer/pace.h"
#include "timer/recorded.h"
#include "timer/stamped.h"

void contest_free(struct contest *contest)
{
	sample_free(&contest->with);
	sample_free(&contest->without);
	sample_free(&contest->differences);
	sample_free(&contest->paces[0]);
	sample_free(&contest->paces[1]);
}

/* By a patch of its own, so that the journal is true whenever the daemon may end. */
static struct error *cover(struct contest *contest)
{
	struct program_lock *lock = contest->timer.batch.lock;
	CLEANUP(draft_free) struct draft draft = { lock->program };
	const struct patch *made;
	struct commit_result result;
	TRY(lock_begin(lock));
	TRY(revert_draft(&draft, &(struct id_list){ &contest->patch, 1 }));
	TRY(draft_apply(&draft, &contest->timer.options, &made, &result));
	contest->cover = made ? made->id : 0;
	if (made) {
		struct patch *own = patch_list_find(&lock->program->patches, made->id);
		own->temporary = true;
		own->covers = contest->patch;
	}
	return NULL;
}

static struct error *uncover(struct contest *contest)
{
	if (contest->cover)
		TRY(temporaries_withdraw(contest->timer.batch.lock,
					 &(struct id_list){ &contest->cover, 1 },
					 &contest->timer.options));
	contest->cover = 0;
	return NULL;
}

static struct error *check_timers(const struct contest *contest)
{
	TRY(timer_check(&contest->timer));
	return contest->old.stamps ? timer_check(&contest->old) : NULL;
}

/*
 * With probes, each kernel of a redirect has a log of its own, which the other's queued launches do
 * not reach. Any other kernel has one log, so its turn starts only once the queue has emptied.
 */
static struct error *switch_rule(struct contest *contest, bool with)
{
	struct program_lock *lock = contest->timer.batch.lock;
	TRY(lock_begin(lock));
	TRY(check_timers(contest));
	const struct patch *patch = patch_list_find(&lock->program->patches, contest->patch);
	struct code_unit unit = function_unit(
		catalog_at(&lock->program->catalog, patch_first_range(patch)->site.address));
	TRY(redirect_pause(lock->program, patch, !with));
	program_end(lock->program);
	return contest->old.stamps || !timer_has_probes(&contest->timer)
		       ? NULL
		       : hooks_await_work(contest->timer.batch.live, &unit,
					  contest->timer.options.timeout_ms);
}

/* A detach resumes it too, and a revert or a later replacement leaves nothing to resume. */
static struct error *resume(struct contest *contest)
{
	struct program_lock *lock = contest->timer.batch.lock;
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct error *err = lock_acquire(lock);
	cancel_token = token;
	const struct patch *patch =
		err ? NULL : patch_list_find(&lock->program->patches, contest->patch);
	struct binding *binding = patch ? patch_redirect(patch) : NULL;
	if (!binding)
		return NULL;
	binding->rule.is_compared = false;
	if (binding->rule.is_paused && patch_state(patch) == PATCH_APPLIED)
		err = redirect_pause(lock->program, patch, false);
	struct live_state state = live_state(contest->timer.batch.live);
	if (!err || err->code == ERR_MODULE_GONE || !state.has_agent ||
	    state.condition == LIVE_EXITED)
		return NULL;
	return error_new(ERR_STATE_UNKNOWN,
			 "the old kernel may still run in place of patch %u, until cudaliv patches "
			 "or a detach puts that right: %s",
			 contest->patch, err->message);
}

static struct error *switch_to(struct contest *contest, bool with)
{
	if (contest->is_redirect)
		return switch_rule(contest, with);
	TRY(timer_check(&contest->timer));
	if (with == !contest->cover)
		return NULL;
	TRY(with ? uncover(contest) : cover(contest));
	program_end(contest->timer.batch.lock->program);
	contest->timer.needed[1] = contest->cover;
	timer_accept_changes(&contest->timer);
	return NULL;
}

static bool same_probes(const struct batch *one, const struct batch *other)
{
	for (size_t i = 0; one->berth_count == other->berth_count && i < one->berth_count; i++)
		if (one->berths[i].offset != other->berths[i].offset ||
		    strcmp(one->berths[i].trampoline.script.text,
			   other->berths[i].trampoline.script.text) != 0)
			return false;
	return one->berth_count == other->berth_count;
}

/* The caller frees *ret. */
static struct error *find_kernel(const struct contest *contest, char **ret)
{
	const struct patch_list *patches = &contest->timer.batch.lock->program->patches;
	TRY(id_list_check(&(struct id_list){ &(uint32_t){ contest->patch }, 1 }, patches));
	const struct patch *patch = patch_list_find(patches, contest->patch);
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
static struct error *try_start(struct contest *contest, const char *kernel, struct timer *other)
{
	autofree char *own = NULL;
	TRY(find_kernel(contest, &own));
	TRY(cover(contest));
	TRY(stamped_resolve(other, kernel ? kernel : own));
	TRY(uncover(contest));
	TRY(stamped_resolve(&contest->timer, kernel ? kernel : own));
	TRY(stamped_build(other));
	TRY(stamped_build(&contest->timer));
	if (!same_probes(&other->batch, &contest->timer.batch))
		return error_new(ERR_UNSAFE,
				 "patch %u changes the kernel's entry or exits, where the timer's "
				 "probes go; run cudaliv time before and after it instead",
				 contest->patch);
	return stamped_install(&contest->timer);
}

static struct error *start_redirect(struct contest *contest, struct binding *binding,
				    const char *kernel)
{
	const struct catalog *catalog = &contest->timer.batch.lock->program->catalog;
	struct entries entries = { binding->ranges->site.address, binding->rule.address };
	autofree char *old = xasprintf("%#" PRIx64, entries.old);
	autofree char *new = xasprintf("%#" PRIx64, entries.new);
	struct location at = { 0 };
	if (binding->rule.is_compared)
		return error_new(ERR_BUSY,
				 "cudaliv compare is using patch %u already; wait for its end, or "
				 "interrupt it",
				 contest->patch);
	contest->is_redirect = binding->rule.is_compared = true;
	if (!timer_has_probes(&contest->timer))
		return recorded_start(&contest->timer, kernel ? kernel : old);
	if (kernel)
		TRY(location_find(catalog, kernel, &at));
	if (kernel && (at.offset || !entries_have(entries, at.function->elf.address)))
		return stamped_start(&contest->timer, kernel);
	contest->old = contest->timer;
	contest->old.batch.beneath = contest->patch;
	TRY(stamped_start(&contest->timer, new));
	return error_prefix(stamped_start(&contest->old, old), "in the old kernel, ");
}

static struct error *start(struct contest *contest, const char *kernel)
{
	struct program_lock *lock = contest->timer.batch.lock;
	struct timer other = contest->timer;
	struct error *err;
	TRY(lock_begin(lock));
	const struct patch *patch = patch_list_find(&lock->program->patches, contest->patch);
	if (patch && patch_redirect(patch))
		return start_redirect(contest, patch_redirect(patch), kernel);
	if (!timer_has_probes(&other)) {
		autofree char *own = NULL;
		TRY(find_kernel(contest, &own));
		return recorded_start(&contest->timer, kernel ? kernel : own);
	}
	do
		err = try_start(contest, kernel, &other);
	while (lock_should_retry(other.batch.lock, &err));
	return error_first(err, timer_stop(&other));
}

static struct error *take_turn(struct contest *contest, bool with, double *difference)
{
	CLEANUP(sample_free) struct sample times = { 0 };
	struct sample *all = with ? &contest->with : &contest->without;
	struct sample *paces = &contest->paces[!with];
	double pace;
	TRY(switch_to(contest, with));
	/* After a turn without one, the others would only wait in vain. */
	if (paces->count + 1 == contest->differences.count) {
		TRY(pace_measure(&contest->timer, &pace));
		if (pace > 0)
			*APPEND(paces->values, paces->count) = pace;
	}
	TRY(timer_has_probes(&contest->timer)
		    ? stamped_sample(!with && contest->old.stamps ? &contest->old : &contest->timer,
				     false, &times)
		    : recorded_sample(&contest->timer, &times));
	*difference += (with ? 1 : -1) * sample_quantile(&times, 0.5);
	sample_add_all(all, &times);
	return NULL;
}

/*
 * A coin decides which turn comes first, as chance_of_noise() assumes: a load that rises and falls
 * in step with a fixed order would pass for the patch's doing.
 *
 * The times of two sources do not mix, so all starts again if CUPTI has had to go.
 */
static struct error *play_round(struct contest *contest)
{
	struct timer *timer = &contest->timer;
	enum time_source source = timer->recorder.source;
	uint8_t coin;
	TRY(random_fill(&coin, sizeof coin));
	bool starts_with = coin % 2;
	double *difference = APPEND(contest->differences.values, contest->differences.count);
	TRY(take_turn(contest, starts_with, difference));
	source = contest->differences.count == 1 ? timer->recorder.source : source;
	TRY(take_turn(contest, !starts_with, difference));
	if (source != timer->recorder.source)
		timer->wanted = timer->timed = contest->with.count = contest->without.count =
			contest->differences.count = contest->paces[0].count =
				contest->paces[1].count = 0;
	return NULL;
}

static struct error *play(struct contest *contest, const char *kernel)
{
	contest->timer.needed[0] = contest->patch;
	TRY(start(contest, kernel));
	while (contest->differences.count < contest->rounds)
		TRY(play_round(contest));
	contest->timer.wanted += contest->old.wanted;
	contest->timer.timed += contest->old.timed;
	contest->timer.untimable += contest->old.untimable;
	return check_timers(contest);
}

struct error *contest_run(struct contest *contest, const char *kernel)
{
	struct error *err = play(contest, kernel), *stuck = uncover(contest);
	stuck = error_prefix(stuck, "patch %u may still cover patch %u: ", contest->cover,
			     contest->patch);
	if (contest->is_redirect) {
		stuck = resume(contest);
		stuck = error_first(stuck, timer_stop(&contest->old));
	}
	return error_first(error_first(stuck, timer_stop(&contest->timer)), err);
}
