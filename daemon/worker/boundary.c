#include "worker/boundary.h"

#include <inttypes.h>

#include "worker/arena.h"
#include "worker/hold.h"
#include "worker/resident.h"
#include "worker/session.h"
#include "worker/timeout.h"
#include "worker/warps.h"

enum { ATTEMPTS = 3, FIRST_PAUSE_MS = 4, LONGEST_PAUSE_MS = 100 };

/* A launch of a kernel that has a gate. */
struct launch {
	uint64_t grid;
	uint32_t device;
	const struct gate *gate;
	bool parked, at_entry, running;
	bool from_the_start; /* the launch was already running when the gates were placed */
};

struct wait {
	const struct commit *commit;
	enum { PLACING, PARKING, HOLDING, ARRIVED } stage;
	struct launch *launches;
	size_t launch_count;
	bool in_room;	      /* a thread is where a gate is to go */
	bool lasting_excused; /* the launches that were there from the start may run on */
	uint64_t obstacle;
};

static const struct gate *gate_of(const struct commit *commit, const struct thread *thread)
{
	uint64_t entry = warps_describe_launch(thread->device, thread->grid).entry;
	for (const struct gate *gate = commit->gates; gate < commit->gates + commit->gate_count;
	     gate++)
		if (entry == gate->kernel.address ||
		    thread->pc - gate->kernel.address < gate->kernel.size ||
		    thread->pc - gate->address < GATE_SIZE)
			return gate;
	return NULL;
}

static struct launch *find(struct launch *launches, size_t count, uint64_t grid, uint32_t device)
{
	for (size_t i = count; i--;)
		if (launches[i].grid == grid && launches[i].device == device)
			return &launches[i];
	return NULL;
}

static void take_thread(void *context, const struct thread *thread)
{
	struct wait *wait = context;
	for (size_t i = 0; wait->stage == PLACING && i < wait->commit->gate_count; i++)
		wait->in_room |= thread->pc - wait->commit->gates[i].address < GATE_SIZE;
	struct launch *launch =
		find(wait->launches, wait->launch_count, thread->grid, thread->device);
	if (!launch) {
		launch = APPEND(wait->launches, wait->launch_count);
		*launch = (struct launch){ thread->grid, thread->device,
					   gate_of(wait->commit, thread) };
	}
	if (!launch->gate)
		return;
	bool at_entry = thread->pc == launch->gate->kernel.address;
	launch->at_entry |= at_entry;
	launch->parked |= thread->pc == launch->gate->address + GATE_PARK_AT;
	launch->running |= !at_entry && thread->pc != launch->gate->address + GATE_HOLD_AT;
}

static struct error *look(struct wait *wait)
{
	autofree struct launch *earlier = TAKE(wait->launches);
	size_t earlier_count = wait->launch_count;
	wait->launch_count = 0;
	wait->in_room = false;
	TRY(session_suspend());
	session_serve_events();
	TRY(session_check_healthy());
	for (size_t i = 0; i < wait->commit->gate_count; i++)
		TRY(resident_learn(&wait->commit->gates[i].kernel));
	for (size_t i = 0; i < wait->commit->write_count; i++)
		TRY(resident_learn(&wait->commit->writes[i].unit));
	TRY(warps_walk(take_thread, wait));
	for (struct launch *launch = wait->launches; launch < wait->launches + wait->launch_count;
	     launch++) {
		const struct launch *same =
			find(earlier, earlier_count, launch->grid, launch->device);
		launch->from_the_start = wait->stage == PLACING || (same && same->from_the_start);
	}
	return NULL;
}

static bool is_lasting(const struct wait *wait, const struct launch *launch)
{
	return launch->gate && launch->gate->may_last && launch->from_the_start &&
	       !launch->parked && wait->lasting_excused;
}

static struct error *put_in_gate(const struct gate *gate, uint64_t at, const void *bytes,
				 size_t size)
{
	return arena_put(&(struct arena_write){ gate->arena, gate->address + at, size, bytes });
}

/*
 * Detects a launch whose last block has yet to start: blocks have passed the gate since the last
 * suspension, yet no block is parked.
 */
static struct error *has_unseen_launch(const struct wait *wait, const struct gate *gate, bool *ret)
{
	uint32_t flag;
	TRY(arena_get(gate->address + GATE_FLAG_AT, &flag, sizeof flag));
	*ret = flag;
	for (size_t i = 0; i < wait->launch_count; i++)
		*ret &= wait->launches[i].gate != gate || !wait->launches[i].parked;
	return flag ? put_in_gate(gate, GATE_FLAG_AT, &(uint32_t){ 0 }, sizeof flag) : NULL;
}

static struct error *find_obstacle(struct wait *wait, bool *parked)
{
	const struct commit *commit = wait->commit;
	wait->obstacle = 0;
	for (const struct launch *launch = wait->launches;
	     launch < wait->launches + wait->launch_count; launch++) {
		*parked |= launch->parked;
		if (launch->gate && !is_lasting(wait, launch) &&
		    (wait->stage == HOLDING ? launch->running
					    : launch->at_entry || !launch->parked))
			wait->obstacle = launch->gate->kernel.address;
	}
	for (size_t i = 0; wait->stage == PARKING && i < commit->gate_count; i++) {
		bool unseen;
		TRY(has_unseen_launch(wait, &commit->gates[i], &unseen));
		if (unseen)
			wait->obstacle = commit->gates[i].kernel.address;
	}
	return NULL;
}

static struct error *place(const struct gate *gate)
{
	uint8_t entry[INSTRUCTION_SIZE];
	TRY(resident_read(&gate->kernel, 0, entry, sizeof entry));
	if (memcmp(entry, gate->entry, sizeof entry) != 0)
		return error_new(ERR_MISMATCH,
				 "something else has just changed the code at %#" PRIx64
				 "; try again",
				 gate->kernel.address);
	TRY(put_in_gate(gate, 0, gate->code, GATE_SIZE));
	return resident_put(&gate->kernel, 0, gate->to_gate, INSTRUCTION_SIZE);
}

static struct error *start_holding(const struct gate *gate)
{
	TRY(resident_put(&gate->kernel, 0, gate->to_hold, INSTRUCTION_SIZE));
	return put_in_gate(gate, GATE_PARK_AT, gate->to_onward, INSTRUCTION_SIZE);
}

static struct error *enter(struct wait *wait, int stage,
			   struct error *(*change)(const struct gate *))
{
	wait->stage = stage;
	for (size_t i = 0; i < wait->commit->gate_count; i++)
		TRY(change(&wait->commit->gates[i]));
	return NULL;
}

static struct error *advance(struct wait *wait)
{
	const struct commit *commit = wait->commit;
	bool parked = false;
	if (wait->stage == PLACING)
		return wait->in_room ? NULL : enter(wait, PARKING, place);
	TRY(find_obstacle(wait, &parked));
	if (wait->obstacle)
		return NULL;
	if (wait->stage == PARKING && commit->drain && parked)
		return enter(wait, HOLDING, start_holding);
	TRY(warps_find_inside(commit->keep_out, commit->keep_out_count, &wait->obstacle));
	if (!wait->obstacle)
		wait->stage = ARRIVED;
	return NULL;
}

static struct error *run(struct wait *wait, bool (*wanted)(void), struct commit_result *result)
{
	uint32_t timeout_ms = wait->commit->timeout_ms;
	struct timeout timeout = timeout_for(0, timeout_ms);
	for (int pause = FIRST_PAUSE_MS;; pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
		unsigned stage = wait->stage;
		bool late = timeout_is_over(&timeout);
		TRY(look(wait));
		result->suspensions++;
		wait->lasting_excused |= late;
		TRY(advance(wait));
		if (wait->stage == ARRIVED)
			return NULL;
		if (wait->stage != stage) {
			timeout_restart(&timeout, timeout_ms);
			pause = FIRST_PAUSE_MS;
		} else if (late || !wanted()) {
			result->obstacle = wait->obstacle;
			return error_new(ERR_BUSY,
					 "no launch boundary came in %u ms, so nothing was changed",
					 timeout_ms);
		}
		TRY(session_resume());
		session_serve_events_for(pause);
	}
}

static struct error *take_out(const struct gate *gate)
{
	const struct module *module;
	uint8_t entry[INSTRUCTION_SIZE];
	TRY(session_suspend_to_put_back());
	TRY(put_in_gate(gate, GATE_PARK_AT, gate->to_onward, INSTRUCTION_SIZE));
	TRY(put_in_gate(gate, GATE_HOLD_AT, gate->to_onward, INSTRUCTION_SIZE));
	autofree struct error *gone = session_find_module(gate->kernel.module, &module);
	if (gone)
		return NULL;
	TRY(resident_read(&gate->kernel, 0, entry, sizeof entry));
	bool ours = !memcmp(entry, gate->to_gate, sizeof entry) ||
		    !memcmp(entry, gate->to_hold, sizeof entry);
	return ours ? resident_put(&gate->kernel, 0, gate->entry, sizeof entry) : NULL;
}

struct error *boundary_await(const struct commit *commit, bool (*wanted)(void),
			     struct commit_result *ret)
{
	struct wait wait = { commit };
	struct error *err = run(&wait, wanted, ret);
	for (size_t i = 0; i < wait.launch_count; i++)
		if (!err && is_lasting(&wait, &wait.launches[i]))
			ret->lasting = wait.launches[i].gate->kernel.address;
	free(wait.launches);
	for (size_t i = 0; wait.stage != PLACING && i < commit->gate_count; i++) {
		struct error *stuck = take_out(&commit->gates[i]);
		for (int attempt = 1; stuck && attempt < ATTEMPTS; attempt++) {
			free(stuck);
			stuck = take_out(&commit->gates[i]);
		}
		if (stuck && !session.trapped) {
			stuck->code = ERR_STATE_UNKNOWN;
			err = error_first(
				error_prefix(stuck, "a kernel's launches may still be held up: "),
				err);
		} else {
			free(stuck);
		}
	}
	return err;
}
