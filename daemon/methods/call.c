/*
 * Services for a handler's call: locking the target, starting a command, choosing the route and
 * reaching the client.
 */
#include <strings.h>

#include "base/cancel.h"
#include "engine/temporary.h"
#include "methods/handlers.h"
#include "methods/outlet.h"
#include "sass/locate.h"

_Thread_local struct outlet *dispatch_outlet;

static void send_progress(const struct progress *progress, const char *text)
{
	(void)progress;
	dispatch_outlet->send(
		dispatch_outlet,
		jsonrpc_notification("progress", json_pack("{so}", "text", json_printable(text))));
}

const struct progress *call_progress(const struct call *call)
{
	static const struct progress to_client = { send_progress };
	return param_bool(call, "progress") && dispatch_outlet ? &to_client : NULL;
}

bool call_is_abandoned(void)
{
	return cancel_requested() ||
	       (dispatch_outlet && dispatch_outlet->state(dispatch_outlet) == OUTLET_CLOSED);
}

struct live_report call_report(struct call *call)
{
	if (target_is_file(call->target))
		return (struct live_report){ 0 };
	return call->request.target ? request_report(&call->request)
				    : live_report(call->target->live);
}

const char *call_route(struct call *call)
{
	return target_is_file(call->target) ? "file" : route_names[call_report(call).route];
}

struct error *call_lock(struct call *call)
{
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	if (call->target)
		return NULL;
	return pid && pid < FIRST_FILE_NUMBER && !targets_has(pid)
		       ? call_attach(call, pid)
		       : targets_lock(pid, &call->target);
}

struct error *call_open_request(struct call *call)
{
	if (call->request.target)
		return lock_acquire(&call->request.lock);
	TRY(call_lock(call));
	call->request = request_open(call->target);
	call->request.options = param_change_options(call);
	call->request.dry_run = param_bool(call, "dry_run");
	call->request.force = param_bool(call, "force");
	call->request.progress = call_progress(call);
	return NULL;
}

struct error *call_begin(struct call *call, struct program **ret)
{
	TRY(call_lock(call));
	call->begun = true;
	*ret = &call->target->program;
	return program_begin(*ret);
}

struct error *call_begin_quickly(struct call *call, struct program **ret)
{
	TRY(call_lock(call));
	call->begun = true;
	*ret = &call->target->program;
	return program_begin_quickly(*ret);
}

struct error *call_lock_live(struct call *call)
{
	TRY(call_lock(call));
	return call->target->live
		       ? NULL
		       : error_new(ERR_NOT_RUNNING,
				   "%s is a file, in which nothing runs; attach to a process",
				   call->target->command);
}

void call_end(struct call *call)
{
	if (call->begun)
		program_end(&call->target->program);
	call->begun = false;
}

struct error *target_open(struct target *target)
{
	struct live *live;
	TRY(live_open(target->pid, target->start_time, &live));
	tools_note_process(target->pid);
	live_set_linger(live, DEFAULT_LINGER_MS);
	target->program.backend = live_backend(live);
	target->live = live;
	return journal_open(target->pid, target->start_time, &target->program.patches,
			    &target->program.journal);
}

struct error *route_parse(const char *name, enum route *ret)
{
	for (enum route route = 0; route <= ROUTE_DEBUGGER; route++) {
		*ret = route ? route : ROUTE_ANY;
		if (!name || !strcasecmp(name, route_names[route]))
			return NULL;
	}
	return error_new(
		ERR_INVALID_PARAMS,
		"cudalived has CUDALIVE_ROUTE=%s; set it to auto, agent or debugger, and run "
		"cudaliv shutdown",
		name);
}

/* If the debugger is allowed too, the attach succeeds even when the agent cannot start. */
struct error *call_choose_route(struct call *call, enum route allowed)
{
	if (allowed == ROUTE_DEBUGGER) {
		live_stop_agent(call->target->live);
		return NULL;
	}
	call->no_agent = live_start_agent(call->target->live);
	return allowed == ROUTE_AGENT ? TAKE(call->no_agent) : NULL;
}

struct error *target_revert_orphans(struct target *target)
{
	return temporaries_revert_orphans(
		&target->program, &(struct change_options){ .timeout_ms = DEFAULT_TIMEOUT_MS });
}

struct error *call_attach(struct call *call, pid_t pid)
{
	enum route allowed;
	TRY(route_parse(env_value("CUDALIVE_ROUTE"), &allowed));
	TRY(targets_claim(pid, &call->target));
	if (call->target->live)
		return NULL;
	struct error *err = target_open(call->target);
	if (!err)
		err = call_choose_route(call, allowed);
	/* Only running a first command shows whether the debugger is available. */
	if (!err)
		err = call_begin(call, &(struct program *){ 0 });
	call_end(call);
	/*
	 * Leftover probes that cannot be reverted are listed by patches, and a detach tries again.
	 */
	if (!err)
		free(target_revert_orphans(call->target));
	if (err)
		targets_remove(call->target);
	return err;
}
