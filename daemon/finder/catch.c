#include "finder/catch.h"

#include <inttypes.h>

#include "backend/arrivals.h"
#include "backend/faults.h"
#include "base/cancel.h"

enum { TENDING_MS = 500, RATE_MS = 250 };

void catch_free(struct catch *catch)
{
	exit_guards_free(&catch->guards);
	warp_summary_free(&catch->place);
	arguments_free(&catch->arguments);
	words_free(&catch->warnings);
}

static bool has_ended(struct catch *catch)
{
	struct live_state state = monitor_state(&catch->monitor);
	catch->end = state.fault ? "fault" : state.condition == LIVE_EXITED ? "exited" : NULL;
	return catch->end;
}

/* Another command may have had to release the debugger, or the program may have loaded kernels. */
static struct error *take_turn(struct catch *catch)
{
	struct monitor *monitor = &catch->monitor;
	TRY(monitor_begin_turn(monitor));
	struct error *err = exit_guards_extend(&catch->guards, monitor);
	if (monitor->lock->is_held) {
		program_end(monitor->lock->program);
		err = error_first(faults_await(monitor->live, true), err);
	}
	return monitor_end_turn(monitor, err);
}

static struct error *wait_for(struct catch *catch, double until_ms)
{
	while (!has_ended(catch) && now_ms() < until_ms) {
		TRY(monitor_sleep(&catch->monitor, MIN(now_ms() + TENDING_MS, until_ms)));
		if (!has_ended(catch))
			TRY(take_turn(catch));
	}
	return NULL;
}

static struct error *count_launches(struct catch *catch, double *ret)
{
	const struct catalog *catalog = &catch->monitor.lock->program->catalog;
	TRY(lock_begin(catch->monitor.lock));
	*ret = 0;
	for (size_t i = 0; i < catalog->loaded_count; i++)
		*ret += (double)catalog->loaded[i]->launches;
	lock_release(catch->monitor.lock);
	return NULL;
}

static struct error *measure_rate(struct catch *catch, bool is_waiting, double *ret)
{
	double before = 0, after = 0, start = now_ms();
	TRY(lock_acquire(catch->monitor.lock));
	if (!catch->monitor.progress || !live_arrivals_at(catch->monitor.live))
		return NULL;
	TRY(count_launches(catch, &before));
	if (is_waiting)
		TRY(wait_for(catch, start + 2 * RATE_MS));
	else
		sleep_ms(RATE_MS);
	if (!catch->end)
		TRY(count_launches(catch, &after));
	*ret = (after - before) * 1000 / (now_ms() - start);
	return NULL;
}

static struct error *await_fault(struct catch *catch)
{
	double free_rate = 0, held_rate = 0, until_ms = now_ms() + catch->duration_ms;
	TRY(lock_begin(catch->monitor.lock));
	program_end(catch->monitor.lock->program);
	if (monitor_state(&catch->monitor).has_agent)
		TRY(live_look_for_fault(catch->monitor.live));
	if (has_ended(catch))
		return NULL;
	TRY(measure_rate(catch, false, &free_rate));
	TRY(take_turn(catch));
	if (catch->when_ready)
		catch->when_ready(catch);
	progress_say(catch->monitor.progress,
		     "waiting for a GPU fault with the debugger held, which slows launches down; "
		     "Ctrl-C ends the wait");
	TRY(wait_for(catch, MIN(now_ms() + TENDING_MS, until_ms)));
	if (!catch->end && free_rate > 0 && now_ms() < until_ms)
		TRY(measure_rate(catch, true, &held_rate));
	if (!catch->end && held_rate > 0)
		progress_say(catch->monitor.progress,
			     "the program now launches %.0f kernels a second, against %.0f before",
			     held_rate, free_rate);
	return wait_for(catch, until_ms);
}

static void note(struct catch *catch, const char *what, struct error *err)
{
	if (err)
		words_add(&catch->warnings, "%s: %s", what, err->message);
	free(err);
}

static struct error *find_allocation(struct catch *catch)
{
	TRY(lock_acquire(catch->monitor.lock));
	const struct patch_list *patches = &catch->monitor.lock->program->patches;
	const struct gpu_fault *fault = &catch->fault;
	if (fault->kind == FAULT_OUT_OF_RANGE
		    ? catch->access.address <= UINT32_MAX
		    : !catch->access.has_address && fault->page == NO_PAGE)
		return NULL;
	return faults_find_allocation(catch->monitor.live,
				      catch->access.has_address ? catch->access.address
								: fault->page,
				      patches->arenas, patches->arena_count, &catch->allocation);
}

static struct error *look_at_warp(struct catch *catch)
{
	const struct gpu_fault *fault = &catch->fault;
	const char *text = catch->place.groups->text;
	autofree char *kernel = xasprintf("%#" PRIx64, fault->warp.launch.entry);
	note(catch, "the thread is not known",
	     fault_address_find(catch->monitor.live, fault, text ? text : "", &catch->access));
	struct error *err = arguments_catch(catch->monitor.lock, catch->monitor.live, kernel, 0,
					    &catch->arguments);
	catch->has_arguments = !err;
	return err;
}

static struct error *explain(struct catch *catch)
{
	const struct gpu_fault *fault = &catch->fault;
	struct live_state state = live_state(catch->monitor.live);
	bool is_halted = state.condition == LIVE_HELD;
	catch->fault = *state.fault;
	if (!fault->pc) {
		words_add(&catch->warnings, "the fault came while no debugger was held, and the "
					    "driver has kept no more of it");
		return NULL;
	}
	TRY(lock_begin(catch->monitor.lock));
	TRY(warp_summary_of_warp(catch->monitor.lock->program, catch->monitor.live, &fault->warp,
				 &catch->place));
	note(catch, "the instruction and its line are left out",
	     warp_summary_explain(&catch->place));
	if (fault->warp.lanes && is_halted)
		note(catch, "the arguments are left out", look_at_warp(catch));
	else if (fault->warp.lanes)
		words_add(&catch->warnings,
			  "the debugger had been released when the fault was looked at, so the "
			  "thread and the arguments are not known");
	else
		words_add(
			&catch->warnings,
			"the warp had exited when the GPU noticed, so its block is not known. The "
			"driver has dropped the access, and the program gets no error for it");
	note(catch, "the nearest allocation is not known", find_allocation(catch));
	return NULL;
}

static struct error *clean_up(struct catch *catch)
{
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct error *detached = lock_acquire(catch->monitor.lock);
	if (!detached) {
		program_end(catch->monitor.lock->program);
		free(faults_await(catch->monitor.live, false));
	}
	cancel_token = token;
	return monitor_end(&catch->monitor);
}

static struct error *await_and_explain(struct catch *catch)
{
	struct error *err = await_fault(catch);
	if (has_ended(catch))
		free(TAKE(err));
	if (!err && monitor_state(&catch->monitor).fault)
		note(catch, "the fault's place is not known", explain(catch));
	catch->end = catch->end ? catch->end : "duration";
	return err;
}

struct error *catch_run(struct catch *catch)
{
	TRY(monitor_start(&catch->monitor, "cudaliv catch"));
	struct error *err = await_and_explain(catch);
	return error_first(clean_up(catch), err);
}

struct error *catch_run_to_kill(struct catch *catch)
{
	struct error *err = await_and_explain(catch);
	id_list_free(&catch->monitor.probe_sets);
	return err;
}
