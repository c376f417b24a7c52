#include "methods/dispatch.h"

#include "base/cancel.h"
#include "methods/handlers.h"
#include "proto/fields.h"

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

static struct live_report call_report(struct call *call)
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

static void report_route(const struct method *method, struct call *call)
{
	const char *declined = call_report(call).declined;
	if (!method->result || !field_find(method->result, "route"))
		return;
	json_object_set_new(call->result, "route", json_string(call_route(call)));
	if (!json_object_get(call->result, "warnings"))
		json_object_set_new(call->result, "warnings", json_array());
	if (call->no_agent)
		add_warning(call->result,
			    "no agent runs in the program, so the debugger does the job: %s",
			    call->no_agent->message);
	if (declined)
		add_warning(call->result, "this went through the debugger: %s", declined);
}

static atomic_uint undo_count;

bool dispatch_must_finish(void)
{
	return undo_count || targets_file_is_locked();
}

/* These make changes that they take back by themselves. */
static bool may_undo(const struct method *method)
{
	return method->id == METHOD_time || method->id == METHOD_compare ||
	       method->id == METHOD_catch || method->id == METHOD_nan ||
	       method->id == METHOD_group || method->id == METHOD_apply || method->id == METHOD_try;
}

struct error *call_run(struct call *call, const struct method *method)
{
	static struct error *(*const handlers[])(struct call *) = {
#define METHOD(id, ...) handle_##id,
#include "proto/methods.def"
#undef METHOD
	};
	undo_count += may_undo(method);
	struct error *err = handlers[method->id](call);
	call_end(call);
	if (!err && call->target)
		report_route(method, call);
	if (err && call->no_agent && call->no_agent->code != err->code &&
	    error_exit_status(err->code) == EXIT_CANNOT_ATTACH)
		err = error_prefix(err,
				   "the agent cannot go there (%s), and the debugger neither: ",
				   call->no_agent->message);
	undo_count -= may_undo(method);
	if (call->request.target)
		request_close(&call->request);
	else
		targets_unlock(&call->target);
	free(call->no_agent);
	return cancel_explain(err);
}

struct error *dispatch(const struct method *method, json_t *params, json_t **result)
{
	struct call call = { .params = params };
	struct error *err = call_run(&call, method);
	*result = call.result;
	return err;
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

bool param_bool(const struct call *call, const char *name)
{
	return json_is_true(json_object_get(call->params, name));
}

int64_t param_int(const struct call *call, const char *name, int64_t fallback)
{
	json_t *value = json_object_get(call->params, name);
	return value ? json_integer_value(value) : fallback;
}

const char *param_string(const struct call *call, const char *name)
{
	return json_string_value(json_object_get(call->params, name));
}

struct error *check_absolute(const char *path)
{
	static const char *const own[] = { "/dev/std", "/dev/fd/", "/proc/self/",
					   "/proc/thread-self/" };
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		if (starts_with(path, own[i]))
			return error_new(
				ERR_FILE,
				"the daemon opens the file, so %s would be the daemon's own; "
				"give the name of a file on disk",
				path);
	return *path == '/'
		       ? NULL
		       : error_new(ERR_INVALID_PARAMS,
				   "the daemon has its own working folder; give the path from /");
}

struct change_options param_change_options(const struct call *call)
{
	return (struct change_options){
		.now = param_bool(call, "now"),
		/* Releasing the debugger flushes, so without a hold there is nothing to save. */
		.no_flush = param_bool(call, "no_flush") && call->target->hold,
		.timeout_ms = (uint32_t)param_int(call, "timeout_ms", DEFAULT_TIMEOUT_MS),
	};
}

void param_strings(const struct call *call, const char *name, struct words *ret)
{
	json_t *list = json_object_get(call->params, name);
	for (size_t i = 0; i < json_array_size(list); i++)
		words_add(ret, "%s", json_string_value(json_array_get(list, i)));
}

struct id_list param_ids(const struct call *call)
{
	struct id_list list = { 0 };
	json_t *ids = json_object_get(call->params, "ids");
	for (size_t i = 0; i < json_array_size(ids); i++)
		*APPEND(list.ids, list.count) =
			(uint32_t)json_integer_value(json_array_get(ids, i));
	return list;
}
