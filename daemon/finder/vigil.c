#include "finder/vigil.h"

#include "backend/arrivals.h"
#include "base/cancel.h"
#include "engine/wait.h"
#include "prober/blanket.h"

enum { POLL_MS = 2, POLLS_TO_A_LOOK = 10 };

struct error *vigil_start(struct vigil *vigil, const char *command)
{
	struct program *program = vigil->lock->program;
	if (program->vigil)
		return error_new(
			ERR_BUSY,
			"%s is watching this process already; wait for its end, or interrupt it",
			program->vigil);
	program->vigil = command;
	return NULL;
}

struct live_state vigil_state(struct vigil *vigil)
{
	autofree struct error *detached = lock_acquire(vigil->lock);
	return detached || !vigil->live ? (struct live_state){ 0 } : live_state(vigil->live);
}

struct error *vigil_sleep(struct vigil *vigil, double until_ms)
{
	for (uint64_t admitted = 0, polls = 0; now_ms() < until_ms; sleep_ms(POLL_MS)) {
		struct live_state state =
			polls++ % POLLS_TO_A_LOOK ? (struct live_state){ 0 } : vigil_state(vigil);
		lock_release(vigil->lock);
		if (vigil->abandoned())
			return error_new(ERR_CANCELLED, "nobody waits for the answer any more");
		if (state.fault || state.condition == LIVE_EXITED ||
		    (vigil->arrivals_at &&
		     arrivals_read(vigil->pid, vigil->arrivals_at, &vigil->arrived, &admitted) &&
		     vigil->arrived > admitted))
			break;
	}
	return NULL;
}

/* Patches that wait have the agent's one list of names, and admit its launches themselves. */
static struct error *hold_launches(struct vigil *vigil, bool is_wanted)
{
	CLEANUP(bytes_free) struct bytes names = waits_list_names(&vigil->lock->program->patches);
	uint64_t arrivals_at = names.size || !vigil->live ? 0 : live_arrivals_at(vigil->live);
	if (arrivals_at && is_wanted != !!vigil->arrivals_at)
		TRY(live_await(vigil->live, &(struct bytes){ &(uint8_t){ 0 }, is_wanted }));
	vigil->arrivals_at = is_wanted ? arrivals_at : 0;
	return NULL;
}

struct error *vigil_begin_turn(struct vigil *vigil)
{
	TRY(lock_acquire(vigil->lock));
	TRY(blankets_check(vigil->lock->program, &vigil->blankets));
	return hold_launches(vigil, true);
}

struct error *vigil_end_turn(struct vigil *vigil, struct error *err)
{
	/* A kernel that has just been unloaded or changed is seen to at the next turn. */
	if (err && (err->code == ERR_MISMATCH || err->code == ERR_MODULE_GONE))
		free(TAKE(err));
	if (!vigil->arrivals_at || !vigil->lock->is_held || !vigil->arrived)
		return err;
	return error_first(err, live_admit(vigil->live, vigil->arrived));
}

struct error *vigil_end(struct vigil *vigil)
{
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct error *detached = lock_acquire(vigil->lock);
	struct error *err = NULL;
	if (!detached) {
		const struct gpu_fault *fault = vigil_state(vigil).fault;
		vigil->lock->program->vigil = NULL;
		free(hold_launches(vigil, false));
		if (fault && (fault->warp.lanes || !fault->pc))
			vigil->lock->program->patches.timers -= (unsigned)vigil->blankets.count;
		else
			err = blankets_take_off(vigil->lock, &vigil->blankets, &vigil->options);
	}
	struct live_state state = vigil_state(vigil);
	cancel_token = token;
	id_list_free(&vigil->blankets);
	vigil->blankets = (struct id_list){ 0 };
	if (state.condition == LIVE_EXITED || state.fault)
		free(TAKE(err));
	return err;
}
