#include "timer/recorder.h"

#include <libgen.h>

#include "base/cancel.h"
#include "sass/locate.h"

enum { TURN_NAP_MS = 20 };

struct error *recorder_nap(const struct recorder *recorder, double duration_ms)
{
	if (recorder->abandoned())
		return error_new(ERR_CANCELLED, "nobody waits for the times any more");
	lock_release(recorder->lock);
	sleep_ms(duration_ms);
	return lock_acquire(recorder->lock);
}

/* A whole toolkit has CUPTI beside NVRTC, or in a folder of its own. */
static void list_folders(struct words *ret)
{
	autofree char *nvrtc = NULL;
	autofree struct error *missing = nvrtc_find(&nvrtc);
	if (missing)
		return;
	const char *folder = dirname(nvrtc);
	words_add(ret, "%s", folder);
	words_add(ret, "%s/../extras/CUPTI/lib64", folder);
	words_add(ret, "%s/../../../extras/CUPTI/lib64", folder);
}

bool recorder_leave_cupti(struct recorder *recorder, const char *reason)
{
	if (!recorder->has_choice || recorder->source != SOURCE_CUPTI)
		return false;
	recorder->source = SOURCE_EVENTS;
	snprintf(recorder->no_cupti, sizeof recorder->no_cupti, "%s", reason);
	return true;
}

/* A launch between events costs the program more than one under CUPTI, so fewer are timed. */
enum { EVENT_COST = 8, FEWEST_BY_EVENTS = 2000 };

static struct error *try_start(struct recorder *recorder, struct recording_request request)
{
	request.source = recorder->source;
	if (!request.kernel && request.source == SOURCE_EVENTS)
		request.most_launches = MAX(request.most_launches / EVENT_COST, FEWEST_BY_EVENTS);
	return recording_start(recorder->live, recorder, &request);
}

struct error *recorder_start(struct recorder *recorder, struct recording_request request)
{
	CLEANUP(words_free) struct words folders = { 0 };
	if (!recorder->source) {
		recorder->source = SOURCE_CUPTI;
		recorder->has_choice = true;
	}
	if (recorder->source == SOURCE_CUPTI)
		list_folders(&folders);
	request.folders = &folders;
	while (!recorder->is_running) {
		autofree struct error *err = try_start(recorder, request);
		recorder->is_running = !err;
		if (err && err->code == ERR_BUSY)
			TRY(recorder_nap(recorder, TURN_NAP_MS));
		else if (err && (err->code != ERR_NO_FAST_ROUTE ||
				 !recorder_leave_cupti(recorder, err->message)))
			return TAKE(err);
	}
	return NULL;
}

struct error *recorder_finish(struct recorder *recorder, struct recording *ret)
{
	recorder->is_running = false;
	TRY(recording_finish(recorder->live, recorder, ret));
	recorder->keeps_cupti |= recorder->source == SOURCE_CUPTI && ret->report.keeps_cupti;
	if (!*ret->report.interruption)
		return NULL;
	if (!recorder_leave_cupti(recorder, ret->report.interruption))
		return error_new(ERR_NO_FAST_ROUTE,
				 "CUPTI had to be stopped, since %s; leave --source out",
				 ret->report.interruption);
	recording_free(ret);
	return NULL;
}

void recorder_explain(const struct recorder *recorder, struct words *warnings)
{
	if (*recorder->no_cupti)
		words_add(warnings,
			  "these times are by events around each launch, which add a few "
			  "microseconds to each; CUPTI could not be used, since %s",
			  recorder->no_cupti);
	if (recorder->lock->is_held && recorder->lock->program->monitor)
		words_add(warnings, "%s is watching the kernels, which makes them slower",
			  recorder->lock->program->monitor);
	if (recorder->keeps_cupti)
		words_add(warnings,
			  "the program's work did not end, so CUPTI could not be stopped: "
			  "graphs launch somewhat slower, and the debugger cannot be taken, until "
			  "the program ends");
}

void recorder_stop(struct recorder *recorder)
{
	if (recorder->is_running) {
		struct cancel_token *token = TAKE(cancel_token);
		autofree struct error *detached = lock_acquire(recorder->lock);
		cancel_token = token;
		if (!detached)
			free(recording_finish(recorder->live, recorder, NULL));
	}
	recorder->is_running = false;
}
