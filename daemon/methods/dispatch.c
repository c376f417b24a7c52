#include "methods/dispatch.h"

#include "base/cancel.h"
#include "methods/handlers.h"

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

/* Whether the method may make changes that it reverts by itself. */
static bool may_undo(const struct method *method)
{
	return method->id == METHOD_time || method->id == METHOD_compare ||
	       method->id == METHOD_catch || method->id == METHOD_nan ||
	       method->id == METHOD_group || method->id == METHOD_apply || method->id == METHOD_try;
}

static struct error *call_run(struct call *call, const struct method *method)
{
	static struct error *(*const handlers[])(struct call *) = {
#define METHOD(id, ...) handle_##id,
#include "proto/methods.def"
#undef METHOD
	};
	call->run = call_run;
	undo_count += may_undo(method);
	struct error *err = handlers[method->id](call);
	call_end(call);
	if (!err && call->target)
		report_route(method, call);
	if (err && call->no_agent && call->no_agent->code != err->code &&
	    error_exit_status(err->code) == EXIT_CANNOT_ATTACH)
		err = error_prefix(err,
				   "the agent cannot attach (%s), and neither can the debugger: ",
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
