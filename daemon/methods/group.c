/* group.change. */
#include "backend/processes.h"
#include "methods/handlers.h"

struct group_call {
	struct group group;
	method_runner *run;
	const struct method *method;
	json_t *params;
	json_t **results; /* the result of each member's change */
};

static void group_call_free(struct group_call *own)
{
	for (size_t i = 0; i < own->group.count; i++)
		json_decref(own->results[i]);
	free(own->results);
	json_decref(own->params);
	group_free(&own->group);
}

static const struct group_call *call_of(const struct member *member)
{
	return (const struct group_call *)member->group;
}

static json_t **result_of(const struct member *member)
{
	return &call_of(member)->results[member - member->group->members];
}

/*
 * Runs a method in one member, and consumes the parameters. Keeps the result if `outcome` is set.
 */
static struct error *run(struct member *member, const struct method *method, json_t *params,
			 struct outcome *outcome)
{
	struct call call = { .params = params, .outcome = outcome, .is_in_group = true };
	json_object_set_new(params, "pid", json_integer(member->pid));
	struct error *err = call_of(member)->run(&call, method);
	if (!err && outcome)
		*result_of(member) = TAKE(call.result);
	json_decref(call.result);
	json_decref(params);
	return err;
}

static struct error *attach(struct member *member, int32_t linger_ms)
{
	return run(member, &methods[METHOD_attach], json_pack("{si}", "linger_ms", linger_ms),
		   NULL);
}

static struct error *change(struct member *member, bool dry_run)
{
	json_t *params = json_deep_copy(call_of(member)->params);
	json_object_set_new(params, "dry_run", json_boolean(dry_run));
	return run(member, call_of(member)->method, params, dry_run ? NULL : &member->outcome);
}

/*
 * Patches wait only in an attached process, so a member with waiting patches stays attached, with
 * the default settings. Once the change is made, a failure here is only a warning.
 */
static struct error *detach(struct member *member)
{
	bool waits = member->state == MEMBER_DONE &&
		     json_array_size(json_object_get(*result_of(member), "waiting"));
	autofree struct error *err =
		run(member, &methods[waits ? METHOD_attach : METHOD_detach], json_object(), NULL);
	if (err && member->state == MEMBER_DONE && !member->error) {
		add_warning(*result_of(member), "%s", err->message);
		return NULL;
	}
	return TAKE(err);
}

static struct error *gather(const struct call *call, struct group_call *own)
{
	static const struct group_ops ops = { attach, change, detach };
	const struct method *method = own->method = method_find(param_string(call, "method"));
	const char *match = param_string(call, "match");
	autofree pid_t *pids = NULL;
	size_t count = 0;
	if (!method || !match != param_bool(call, "all"))
		return error_new(ERR_INVALID_PARAMS,
				 "give a method in lower case, and either --match NAME or --all");
	TRY(method_check_params(method, json_object_get(call->params, "params"), &own->params));
	if (json_object_get(own->params, "pid"))
		return error_new(ERR_INVALID_PARAMS, "-p picks one process; leave it out");
	TRY(processes_match_all(match, &pids, &count));
	own->group = (struct group){
		.ops = &ops,
		.dry_run = json_is_true(json_object_get(own->params, "dry_run")),
		.is_revert = method->id == METHOD_revert,
		.may_supersede = field_find(method->result, "superseded"),
	};
	own->results = xcalloc(count, sizeof(json_t *));
	for (size_t i = 0; i < count; i++)
		group_add(&own->group, pids[i]);
	return NULL;
}

static json_t *json_member(const struct member *member)
{
	static const char *const names[] = {
		[MEMBER_UNCHANGED] = "unchanged",
		[MEMBER_CHECKED] = "checked",
		[MEMBER_DONE] = "done",
		[MEMBER_ROLLED_BACK] = "rolled_back",
	};
	const struct error *err = member->error;
	const char *state = !err ? names[member->state]
			    : error_exit_status(err->code) == EXIT_STATE_UNKNOWN ? "unknown"
										 : "failed";
	return json_pack("{si ss sO? so?}", "pid", member->pid, "state", state, "result",
			 !err && member->state == MEMBER_DONE ? *result_of(member) : NULL, "error",
			 err ? jsonrpc_error_object(err) : NULL);
}

struct error *handle_group(struct call *call)
{
	CLEANUP(group_call_free) struct group_call own = { .run = call->run };
	TRY(gather(call, &own));
	bool ok = group_run(&own.group);
	json_t *list = json_array();
	for (size_t i = 0; i < own.group.count; i++)
		json_array_append_new(list, json_member(&own.group.members[i]));
	call->result = json_pack("{sb so}", "ok", ok, "processes", list);
	return NULL;
}
