#include "change/waiter.h"

#include "backend/arrivals.h"
#include "base/cancel.h"
#include "change/bind.h"

enum { POLL_MS = 2, RETRY_MS = 200 };

static atomic_uint thread_count;
static atomic_bool are_ending;

struct watch {
	struct cancel_token token;
	struct target *target; /* pinned */
	unsigned generation;
	uint64_t arrivals_at;
};

static bool is_over(struct cancel_token *token)
{
	const struct watch *watch = (struct watch *)token;
	return are_ending || watch->target->waiter.generation != watch->generation;
}

/* Binds the waiting patches, then admits the held launches even if a binding has failed. */
static struct error *serve(struct watch *watch, uint64_t arrived)
{
	TRY(target_relock(watch->target));
	CLEANUP(targets_unlock) struct target *target = watch->target;
	struct waiter *waiter = &target->waiter;
	TRY(cancel_check());
	live_shun_debugger(target->live);
	waiter->is_due = false;
	bind_waiting(target, !waiter->catches_up);
	waiter->catches_up = false;
	return live_admit(target->live, arrived);
}

static void *keep_watch(void *argument)
{
	struct watch *watch = argument;
	struct target *target = watch->target;
	uint64_t arrived, admitted;
	cancel_token = &watch->token;
	while (!cancel_requested() &&
	       arrivals_read(target->pid, watch->arrivals_at, &arrived, &admitted)) {
		autofree struct error *err =
			arrived > admitted || target->waiter.is_due ? serve(watch, arrived) : NULL;
		sleep_ms(err && !cancel_requested() ? RETRY_MS : POLL_MS);
	}
	cancel_token = NULL;
	target_unpin(target);
	free(watch);
	thread_count--;
	return NULL;
}

static struct error *start(struct target *target)
{
	struct waiter *waiter = &target->waiter;
	struct watch *watch = xcalloc(1, sizeof *watch);
	pthread_t thread;
	*watch = (struct watch){
		{ is_over }, target, waiter->generation, live_arrivals_at(target->live)
	};
	target_pin(target);
	thread_count++;
	waiter->runs = !pthread_create(&thread, NULL, keep_watch, watch);
	if (waiter->runs) {
		pthread_detach(thread);
		return NULL;
	}
	thread_count--;
	target_unpin(target);
	free(watch);
	return error_new(ERR_LIMIT, "the daemon cannot start a thread; try again");
}

/*
 * Keeps a thread running for as long as the agent may hold a launch. An agent that has been closed
 * holds none.
 */
static struct error *follow(struct target *target, bool has_agent)
{
	struct waiter *waiter = &target->waiter;
	bool is_wanted = has_agent && waiter->names.size;
	if (is_wanted && !waiter->runs)
		TRY(start(target));
	if (has_agent && waiter->runs)
		TRY(live_await(target->live, &waiter->names));
	waiter->is_due = is_wanted;
	waiter->catches_up |= is_wanted && waits_have_unmet(&target->program);
	waiter->generation += !is_wanted;
	waiter->runs = is_wanted;
	return NULL;
}

void waiter_tend(struct target *target)
{
	struct waiter *waiter = &target->waiter;
	struct patch_list *patches = &target->program.patches;
	bool has_agent = !target->removed && !are_ending && live_arrivals_at(target->live);
	if (patches->waits_changed) {
		bytes_free(&waiter->names);
		waiter->names = waits_list_names(patches);
	} else if (!waiter->error && waiter->runs == (has_agent && waiter->names.size)) {
		return;
	}
	patches->waits_changed = false;
	free(waiter->error);
	waiter->error = follow(target, has_agent);
}

void waiters_end(void)
{
	are_ending = true;
	while (thread_count)
		sleep_ms(POLL_MS);
}
