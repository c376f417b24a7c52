/* group.change: one change in many processes. It calls the other methods, as a client would. */
#include "backend/processes.h"
#include "backend/reserve.h"
#include "base/cancel.h"
#include "methods/dispatch.h"
#include "methods/handlers.h"

/* A guest that takes the debugger keeps it until it is dismissed, since each hold costs memory. */
enum { GUEST_LINGER_MS = 3600000 };

struct member {
	const struct method *method;
	json_t *params; /* its own copy */
	pid_t pid;
	uint64_t gpu; /* the same for those that must take turns */
	bool guest;   /* attached for this call alone */
	const char *state;
	json_t *result, *earlier; /* its exported replacements, by id */
	struct error *error;
};

struct group {
	struct member *members;
	size_t count;
};

typedef struct error *step(struct member *member);

static void group_free(struct group *group)
{
	for (struct member *member = group->members; member < group->members + group->count;
	     member++) {
		json_decref(member->params);
		json_decref(member->result);
		json_decref(member->earlier);
		free(member->error);
	}
	free(group->members);
}

/* Consumes the parameters. `ret` may be NULL. */
static struct error *ask(const struct member *member, enum method_id id, json_t *params,
			 json_t **ret)
{
	autojson json_t *owned = params;
	autojson json_t *result = NULL;
	json_object_set_new(owned, "pid", json_integer(member->pid));
	TRY(dispatch(&methods[id], owned, &result));
	if (ret)
		*ret = TAKE(result);
	return NULL;
}

static uint64_t gpu_of(pid_t pid)
{
	CLEANUP(targets_unlock) struct target *target = NULL;
	autofree struct error *absent = targets_lock(pid, &target);
	return !absent && target->live ? live_gpu(target->live) : 0;
}

static struct error *attach(struct member *member)
{
	if (!targets_has(member->pid)) {
		TRY(ask(member, METHOD_attach, json_pack("{si}", "linger_ms", GUEST_LINGER_MS),
			NULL));
		member->guest = true;
	}
	member->gpu = gpu_of(member->pid);
	return NULL;
}

static struct error *keep_replacements(struct member *member)
{
	autojson json_t *list = NULL;
	json_t *patch, *file;
	size_t i;
	TRY(ask(member, METHOD_patches, json_object(), &list));
	json_array_foreach (json_object_get(list, "patches"), i, patch) {
		json_t *id = json_object_get(patch, "id");
		if (!json_is_object(json_object_get(patch, "replacement")) ||
		    strcmp(json_string_value(json_object_get(patch, "state")), "applied") != 0)
			continue;
		autofree char *key = json_dumps(id, JSON_ENCODE_ANY);
		TRY(ask(member, METHOD_export, json_pack("{s[O]}", "ids", id), &file));
		json_object_set_new(member->earlier, key, file);
	}
	return NULL;
}

static struct error *check(struct member *member)
{
	json_t *trial = json_copy(member->params);
	json_object_set_new(trial, "dry_run", json_true());
	TRY(ask(member, member->method->id, trial, NULL));
	member->state = "checked";
	return field_find(member->method->result, "superseded") ? keep_replacements(member) : NULL;
}

static struct error *change(struct member *member)
{
	TRY(ask(member, member->method->id, json_copy(member->params), &member->result));
	member->state = "done";
	return NULL;
}

static json_t *new_patches(json_t *result)
{
	json_t *ids = json_array(), *item;
	size_t i;
	json_array_append(ids, json_object_get(json_object_get(result, "patch"), "id"));
	json_array_foreach (json_object_get(result, "replacements"), i, item)
		if (json_is_integer(json_object_get(item, "patch")))
			json_array_append(ids, json_object_get(item, "patch"));
	return ids;
}

static struct error *take_back(struct member *member)
{
	autojson json_t *ids = new_patches(member->result);
	json_t *id;
	size_t i;
	if (json_array_size(ids))
		TRY(ask(member, METHOD_revert, json_pack("{sO}", "ids", ids), NULL));
	json_array_foreach (json_object_get(member->result, "superseded"), i, id) {
		autofree char *key = json_dumps(id, JSON_ENCODE_ANY);
		json_t *file = json_object_get(member->earlier, key);
		if (!file)
			return error_new(ERR_NO_PATCH, "patch %s came too late to be kept", key);
		TRY(ask(member, METHOD_apply, json_pack("{sO}", "patches", file), NULL));
	}
	return NULL;
}

static struct error *roll_back(struct member *member)
{
	if (member->method->id == METHOD_revert)
		return error_new(ERR_STATE_UNKNOWN, "it is reverted, and another is not; "
						    "run the command again");
	struct error *err = take_back(member);
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	else
		member->state = "rolled_back";
	return error_prefix(err, "it was changed, and could not be rolled back: ");
}

static struct error *dismiss(struct member *member)
{
	autofree struct error *err =
		member->guest ? ask(member, METHOD_detach, json_object(), NULL) : NULL;
	if (err)
		add_warning(member->result, "%s", err->message);
	return NULL;
}

/* The members of one GPU, since debuggers there hold each other up for seconds. */
struct lane {
	struct member **members;
	size_t count;
	step *step;
	struct cancel_token *token;
	pthread_t thread;
	bool threaded;
};

static void *run_lane(void *argument)
{
	const struct lane *lane = argument;
	cancel_token = lane->token;
	for (size_t i = 0; i < lane->count; i++) {
		struct member *member = lane->members[i];
		member->error = error_first(member->error, lane->step(member));
	}
	return NULL;
}

/* Takes the step in each member, or in those that have made the change. True if none has failed. */
static bool for_all(struct group *group, step *action, bool only_changed)
{
	autofree struct lane *lanes = xcalloc(group->count, sizeof *lanes);
	bool well = true;
	for (struct member *member = group->members; member < group->members + group->count;
	     member++) {
		struct lane *lane = lanes;
		while (lane->count && (!member->gpu || lane->members[0]->gpu != member->gpu))
			lane++;
		lane->step = action;
		lane->token = cancel_token;
		if (!only_changed || member->result)
			*APPEND(lane->members, lane->count) = member;
	}
	for (struct lane *lane = lanes; lane < lanes + group->count && lane->count; lane++)
		if (!(lane->threaded = !pthread_create(&lane->thread, NULL, run_lane, lane)))
			run_lane(lane);
	for (size_t i = 0; i < group->count; i++) {
		if (lanes[i].threaded)
			pthread_join(lanes[i].thread, NULL);
		free(lanes[i].members);
	}
	for (size_t i = 0; i < group->count; i++)
		well &= !group->members[i].error;
	return well;
}

static struct error *gather(const struct call *call, struct group *group)
{
	const struct method *method = method_find(param_string(call, "method"));
	const char *match = param_string(call, "match");
	autojson json_t *params = NULL;
	autofree pid_t *pids = NULL;
	size_t count = 0;
	if (!method || !match != param_bool(call, "all"))
		return error_new(ERR_INVALID_PARAMS,
				 "give a method in lower case, and either --match NAME or --all");
	TRY(method_check_params(method, json_object_get(call->params, "params"), &params));
	if (json_object_get(params, "pid"))
		return error_new(ERR_INVALID_PARAMS, "-p picks one process; leave it out");
	TRY(processes_match_all(match, &pids, &count));
	for (size_t i = 0; i < count; i++)
		*APPEND(group->members, group->count) = (struct member){ method,
									 json_deep_copy(params),
									 pids[i],
									 machine_has_one_gpu(),
									 .state = "unchanged",
									 .earlier = json_object() };
	return NULL;
}

static json_t *json_member(const struct member *member)
{
	const struct error *err = member->error;
	const char *state = !err						 ? member->state
			    : error_exit_status(err->code) == EXIT_STATE_UNKNOWN ? "unknown"
										 : "failed";
	return json_pack("{si ss sO? so?}", "pid", member->pid, "state", state, "result",
			 strcmp(state, "done") == 0 ? member->result : NULL, "error",
			 err ? jsonrpc_error_object(err) : NULL);
}

struct error *handle_group(struct call *call)
{
	CLEANUP(group_free) struct group group = { 0 };
	TRY(gather(call, &group));
	bool trial =
		json_is_true(json_object_get(json_object_get(call->params, "params"), "dry_run"));
	struct cancel_token *token = cancel_token;
	bool ok = for_all(&group, attach, false) && for_all(&group, check, false);
	/* A revert cannot be rolled back, so it goes to its end. */
	if (group.count && group.members->method->id == METHOD_revert)
		cancel_token = NULL;
	ok = ok && (trial || for_all(&group, change, false));
	cancel_token = NULL;
	if (!ok)
		for_all(&group, roll_back, true);
	for_all(&group, dismiss, false);
	cancel_token = token;
	json_t *list = json_array();
	for (size_t i = 0; i < group.count; i++)
		json_array_append_new(list, json_member(&group.members[i]));
	call->result = json_pack("{sb so}", "ok", ok, "processes", list);
	return NULL;
}
