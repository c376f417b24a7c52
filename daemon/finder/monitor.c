#include "finder/monitor.h"

#include "backend/arrivals.h"
#include "base/cancel.h"
#include "engine/wait.h"
#include "prober/probe_set.h"

enum { POLL_MS = 2, POLLS_TO_A_LOOK = 10 };

struct error *monitor_start(struct monitor *monitor, const char *command)
{
	struct program *program = monitor->lock->program;
	if (program->monitor)
		return error_new(
			ERR_BUSY,
			"%s is watching this process already; wait for its end, or interrupt it",
			program->monitor);
	program->monitor = command;
	return NULL;
}

struct live_state monitor_state(struct monitor *monitor)
{
	autofree struct error *detached = lock_acquire(monitor->lock);
	return detached || !monitor->live ? (struct live_state){ 0 } : live_state(monitor->live);
}

struct error *monitor_sleep(struct monitor *monitor, double until_ms)
{
	for (uint64_t admitted = 0, polls = 0; now_ms() < until_ms; sleep_ms(POLL_MS)) {
		struct live_state state = polls++ % POLLS_TO_A_LOOK ? (struct live_state){ 0 }
								    : monitor_state(monitor);
		lock_release(monitor->lock);
		if (monitor->abandoned())
			return error_new(ERR_CANCELLED, "nobody waits for the answer any more");
		if (state.fault || state.condition == LIVE_EXITED ||
		    (monitor->arrivals_at &&
		     arrivals_read(monitor->pid, monitor->arrivals_at, &monitor->arrived,
				   &admitted) &&
		     monitor->arrived > admitted))
			break;
	}
	return NULL;
}

/* The agent has one list of awaited names. If waiting patches use it, they admit the launches. */
static struct error *hold_launches(struct monitor *monitor, bool is_wanted)
{
	CLEANUP(bytes_free) struct bytes names = waits_list_names(&monitor->lock->program->patches);
	uint64_t arrivals_at = names.size || !monitor->live ? 0 : live_arrivals_at(monitor->live);
	if (arrivals_at && is_wanted != !!monitor->arrivals_at)
		TRY(live_await(monitor->live, &(struct bytes){ &(uint8_t){ 0 }, is_wanted }));
	monitor->arrivals_at = is_wanted ? arrivals_at : 0;
	return NULL;
}

struct error *monitor_begin_turn(struct monitor *monitor)
{
	TRY(lock_acquire(monitor->lock));
	TRY(probe_sets_check(monitor->lock->program, &monitor->probe_sets));
	return hold_launches(monitor, true);
}

struct error *monitor_end_turn(struct monitor *monitor, struct error *err)
{
	/* A kernel that has just been unloaded or changed is handled at the next turn. */
	if (err && (err->code == ERR_MISMATCH || err->code == ERR_MODULE_GONE))
		free(TAKE(err));
	if (!monitor->arrivals_at || !monitor->lock->is_held || !monitor->arrived)
		return err;
	return error_first(err, live_admit(monitor->live, monitor->arrived));
}

struct error *monitor_end(struct monitor *monitor)
{
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct error *detached = lock_acquire(monitor->lock);
	struct error *err = NULL;
	if (!detached) {
		const struct gpu_fault *fault = monitor_state(monitor).fault;
		monitor->lock->program->monitor = NULL;
		free(hold_launches(monitor, false));
		if (fault && (fault->warp.lanes || !fault->pc))
			monitor->lock->program->patches.timers -=
				(unsigned)monitor->probe_sets.count;
		else
			err = probe_sets_take_off(monitor->lock, &monitor->probe_sets,
						  &monitor->options);
	}
	struct live_state state = monitor_state(monitor);
	cancel_token = token;
	id_list_free(&monitor->probe_sets);
	monitor->probe_sets = (struct id_list){ 0 };
	if (state.condition == LIVE_EXITED || state.fault)
		free(TAKE(err));
	return err;
}
