#include "finder/nan.h"

#include "prober/batch.h"

/*
 * A program that makes a NaN in every step is already storing NaNs when the watch begins. They are
 * taken to start in the launch after the longest run of clean launches. So events are collected for
 * a while, and the likeliest kernels are examined in turn.
 */
enum {
	POLL_MS = 50,
	DEBUGGER_POLL_MS = 400,
	COLLECTING_MS = 1000,
	MOST_SUSPECTS = 3,
	READINGS = 3
};

void hunt_free(struct hunt *hunt)
{
	watch_free(&hunt->watch);
	warp_summary_free(&hunt->store);
	warp_summary_free(&hunt->place);
	words_free(&hunt->warnings);
}

static struct error *check_running(struct hunt *hunt)
{
	struct live_state state = monitor_state(&hunt->watch.monitor);
	hunt->end = state.condition == LIVE_EXITED ? "exited" : hunt->end;
	if (state.condition == LIVE_EXITED)
		return error_new(ERR_EXITED, "the program has ended");
	return state.fault ? faulted_error() : NULL;
}

static struct error *take_turn(struct hunt *hunt)
{
	struct watch *watch = &hunt->watch;
	TRY(monitor_begin_turn(&watch->monitor));
	return monitor_end_turn(&watch->monitor, watch_extend(watch));
}

/* Collects events. Leaves *ret empty if no bad value is stored by `until_ms`. */
static struct error *collect(struct hunt *hunt, double until_ms, struct events *ret)
{
	struct watch *watch = &hunt->watch;
	bool has_bad_store = false, is_full = false;
	for (bool was_clean = true; !is_full && now_ms() < until_ms;) {
		bool has_agent = monitor_state(&watch->monitor).has_agent;
		TRY(monitor_sleep(
			&watch->monitor,
			MIN(now_ms() + (has_agent ? POLL_MS : DEBUGGER_POLL_MS), until_ms)));
		TRY(check_running(hunt));
		TRY(take_turn(hunt));
		if (watch->event_log.address)
			TRY(event_log_peek(&watch->event_log, &has_bad_store, &is_full));
		if (has_bad_store && was_clean)
			until_ms = now_ms() + COLLECTING_MS;
		was_clean = !has_bad_store;
	}
	return has_bad_store ? event_log_read(&watch->event_log, ret) : NULL;
}

/* Reads the event log until it has suspects. *ret has none if none appear by `until_ms`. */
static struct error *read_suspects(struct hunt *hunt, double until_ms, struct reading *ret)
{
	struct watch *watch = &hunt->watch;
	do {
		reading_free(ret);
		*ret = (struct reading){ 0 };
		TRY(collect(hunt, until_ms, &ret->events));
		reading_find_suspects(ret, watch);
		if (ret->events.count)
			TRY(event_log_reopen(&watch->event_log));
	} while (!ret->suspect_count && now_ms() < until_ms);
	return NULL;
}

/* How well a later launch of a kernel represents the lead, its first suspect launch. Best last. */
enum similarity { UNLIKE, SAME_THREAD, AFTER_CLEAN_RUN, MAKES_IT };

static enum similarity similarity_of(const struct suspect *later, const struct suspect *lead)
{
	const struct event *own = &later->store, *first = &lead->store;
	if (!later->kernel || later->cause >= CAUSE_CONSTANT)
		return later->kernel ? MAKES_IT : UNLIKE;
	if (2 * later->clean >= MIN(lead->clean, (size_t)LAUNCHES_BEFORE))
		return AFTER_CLEAN_RUN;
	return own->site == first->site && own->block_x == first->block_x &&
			       own->block_yz == first->block_yz && own->thread == first->thread
		       ? SAME_THREAD
		       : UNLIKE;
}

static void keep_best(struct hunt *hunt, const struct reading *reading, const struct suspect *lead,
		      struct suspect *best)
{
	for (size_t i = 0; i < reading->suspect_count; i++) {
		struct suspect suspect = reading->suspects[i];
		if (suspect.kernel != lead->kernel)
			continue;
		reading_judge(reading, &hunt->watch, &suspect);
		enum similarity own = similarity_of(&suspect, lead),
				other = similarity_of(best, lead);
		*best = own > other || (own == other && suspect.clean >= best->clean) ? suspect
										      : *best;
	}
}

/*
 * Watches the arithmetic of the lead's kernel. ret->kernel stays NULL if it stores no more bad
 * values.
 */
static struct error *look_closely(struct hunt *hunt, const struct reading *first,
				  const struct suspect *lead, struct suspect *ret)
{
	struct watch *watch = &hunt->watch;
	if (lead->kernel->is_close) {
		keep_best(hunt, first, lead, ret);
		return NULL;
	}
	autofree char *name = demangle(lead->kernel->stage.revision.site.name),
		      *bare = bare_name(name);
	progress_say(watch->monitor.progress, "%s has stored %s; watching its instructions", bare,
		     watch->with_inf ? "a NaN or an infinity" : "a NaN");
	TRY(watch_closely(watch, lead->kernel));
	TRY(lock_begin(watch->monitor.lock));
	TRY(event_log_reopen(&watch->event_log));
	double until_ms = now_ms() + watch->monitor.options.timeout_ms;
	for (int i = 0;
	     i < READINGS && similarity_of(ret, lead) < AFTER_CLEAN_RUN && now_ms() < until_ms;
	     i++) {
		CLEANUP(reading_free) struct reading reading = { 0 };
		TRY(read_suspects(hunt, until_ms, &reading));
		keep_best(hunt, &reading, lead, ret);
	}
	return NULL;
}

/* The launch after the longest clean run, of a kernel that has not been tried. */
static const struct suspect *next_lead(const struct reading *reading,
				       const struct suspect *const *tried, size_t count)
{
	const struct suspect *best = NULL;
	for (const struct suspect *each = reading->suspects;
	     each < reading->suspects + reading->suspect_count; each++) {
		bool is_new = true;
		for (size_t i = 0; i < count; i++)
			is_new &= tried[i]->kernel != each->kernel;
		best = is_new && (!best || each->clean > best->clean) ? each : best;
	}
	return best && (!count || 2 * best->clean >= tried[0]->clean) ? best : NULL;
}

static struct error *find_culprit(struct hunt *hunt, const struct reading *first)
{
	const struct suspect *leads[MOST_SUSPECTS];
	enum similarity similarity = UNLIKE;
	size_t longest_clean = 0;
	for (size_t i = 0; i < MOST_SUSPECTS && hunt->culprit.cause < CAUSE_CONSTANT &&
			   (leads[i] = next_lead(first, leads, i));
	     i++) {
		struct suspect found = { 0 };
		if (!i) {
			hunt->culprit = *leads[0];
			longest_clean = leads[0]->clean;
		}
		TRY(look_closely(hunt, first, leads[i], &found));
		/* A launch that merely passes on what earlier ones have left explains nothing. */
		enum similarity own = similarity_of(&found, leads[i]);
		if (own == MAKES_IT || (!i && own)) {
			hunt->culprit = found;
			similarity = own;
		}
	}
	if (similarity != MAKES_IT && first->suspect_count > LAUNCHES_BEFORE &&
	    2 * longest_clean < LAUNCHES_BEFORE)
		words_add(&hunt->warnings,
			  "nearly every launch has stored a bad value since the watch began, so it "
			  "may have started earlier, in another kernel");
	else if (similarity == SAME_THREAD)
		words_add(&hunt->warnings,
			  "the instruction is from a later launch, when bad values had spread. If "
			  "the kernel's own results come back to it, its first launch may have "
			  "made the bad value: name the kernel to watch it from the start");
	return NULL;
}

static struct error *start(struct hunt *hunt)
{
	struct watch *watch = &hunt->watch;
	struct program_lock *lock = watch->monitor.lock;
	struct location at = { 0 };
	TRY(lock_begin(lock));
	if (hunt->kernel)
		TRY(location_find(&lock->program->catalog, hunt->kernel, &at));
	if (at.function && (at.offset || !at.function->elf.is_kernel))
		return not_a_kernel_error();
	watch->named = at.function ? at.function->elf.address : 0;
	watch->has_device = at.function;
	watch->device = at.function ? at.function->module->info.device : 0;
	TRY(watch->dry_run ? watch_extend(watch) : take_turn(hunt));
	struct function *named =
		watch->named ? catalog_at(&lock->program->catalog, watch->named) : NULL;
	struct watched *kernel = named ? watch_find(watch, named) : NULL;
	if (watch->named && (!kernel || !kernel->entry))
		return error_new(ERR_UNSAFE, "%s cannot be watched: %s", hunt->kernel,
				 kernel ? kernel->gap : "it has just changed; try again");
	if (kernel)
		TRY(watch_closely(watch, kernel));
	size_t count = 0, stores = 0;
	for (size_t i = 0; i < watch->kernel_count; i++) {
		count += watch->kernels[i]->entry != 0;
		stores += watch->kernels[i]->stores.count;
	}
	if (!watch->dry_run)
		progress_say(
			watch->monitor.progress,
			"watching %zu floating-point store%s in %zu kernel%s; Ctrl-C ends the wait",
			stores, stores == 1 ? "" : "s", count, count == 1 ? "" : "s");
	return NULL;
}

static struct error *search(struct hunt *hunt)
{
	CLEANUP(reading_free) struct reading first = { 0 };
	TRY(start(hunt));
	if (hunt->watch.dry_run)
		return NULL;
	TRY(read_suspects(hunt, now_ms() + hunt->duration_ms, &first));
	return first.suspect_count ? find_culprit(hunt, &first) : NULL;
}

static struct error *locate(struct hunt *hunt, size_t line, struct warp_summary *ret)
{
	const struct monitor *monitor = &hunt->watch.monitor;
	const struct revision *revision = &hunt->culprit.kernel->stage.revision;
	struct warp_state warp = { .pc = revision->site.address +
					 linear_listing_offset(&revision->old, line) };
	TRY(lock_begin(monitor->lock));
	TRY(warp_summary_of_warp(monitor->lock->program, monitor->live, &warp, ret));
	return warp_summary_explain(ret);
}

static struct error *explain(struct hunt *hunt)
{
	const struct suspect *culprit = &hunt->culprit;
	TRY(locate(hunt, hunt->watch.sites[culprit->store.site].nan_probe.line, &hunt->store));
	hunt->divides = culprit->cause == CAUSE_MADE &&
			cause_divides(&culprit->kernel->flow, culprit->line);
	return culprit->cause ? locate(hunt, culprit->line, &hunt->place) : NULL;
}

struct error *hunt_run(struct hunt *hunt)
{
	hunt->watch.event_log.live = hunt->watch.monitor.live;
	hunt->watch.event_log.program = hunt->watch.monitor.lock->program;
	if (hunt->watch.event_log.program->patches.timers &&
	    !hunt->watch.event_log.program->monitor)
		return error_new(ERR_BUSY,
				 "cudaliv time or compare is measuring a kernel; wait for its end");
	TRY(monitor_start(&hunt->watch.monitor, "cudaliv nan"));
	autofree struct error *err = search(hunt);
	if (err)
		free(check_running(hunt));
	if (hunt->end)
		free(TAKE(err));
	TRY(error_first(monitor_end(&hunt->watch.monitor), TAKE(err)));
	if (hunt->culprit.kernel && (err = explain(hunt)))
		words_add(&hunt->warnings, "the instructions and their lines are left out: %s",
			  err->message);
	hunt->end = hunt->culprit.kernel  ? "found"
		    : hunt->end		  ? hunt->end
		    : hunt->watch.dry_run ? "dry_run"
					  : "duration";
	return NULL;
}
