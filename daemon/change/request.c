#include "change/request.h"

static struct request *from(struct program_lock *lock)
{
	return (struct request *)lock;
}

/* Saves the route that has served the request, which the backend forgets at each unlock. */
static void note_route(struct request *request)
{
	if (!request->target->live)
		return;
	struct live_report report = live_report(request->target->live);
	request->used_debugger |= report.route == ROUTE_DEBUGGER;
	if (report.declined && !request->declined)
		request->declined = xstrdup(report.declined);
}

static struct error *take(struct program_lock *lock)
{
	return target_relock(from(lock)->target);
}

static void give(struct program_lock *lock)
{
	struct target *target = from(lock)->target;
	note_route(from(lock));
	targets_unlock(&target);
}

struct request request_open(struct target *target)
{
	target_pin(target);
	return (struct request){ { &target->program, take, give, .is_held = true },
				 target,
				 { .timeout_ms = DEFAULT_TIMEOUT_MS } };
}

void request_close(struct request *request)
{
	if (!request->target)
		return;
	lock_release(&request->lock);
	target_unpin(request->target);
	free(request->declined);
}

struct live_report request_report(struct request *request)
{
	if (request->lock.is_held)
		note_route(request);
	return (struct live_report){ request->used_debugger ? ROUTE_DEBUGGER : ROUTE_AGENT,
				     request->declined };
}
