#include "change/group.h"

#include "backend/reserve.h"
#include "base/cancel.h"
#include "change/apply.h"
#include "change/replace.h"
#include "change/wait.h"
#include "engine/transfer.h"

/*
 * A process that is attached only for this change keeps the debugger until it is detached, since
 * each hold of the debugger costs GPU memory.
 */
enum { GUEST_LINGER_MS = 3600000 };

typedef struct error *step(struct member *member);

void group_add(struct group *group, pid_t pid)
{
	*APPEND(group->members, group->count) =
		(struct member){ group, pid, machine_has_one_gpu() };
}

void group_free(struct group *group)
{
	for (struct member *member = group->members; member < group->members + group->count;
	     member++) {
		for (size_t i = 0; i < member->kept_count; i++)
			patchset_free(&member->kept[i].set);
		free(member->kept);
		outcome_free(&member->outcome);
		free(member->error);
	}
	free(group->members);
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
		TRY(member->group->ops->attach(member, GUEST_LINGER_MS));
		member->guest = true;
	}
	member->gpu = gpu_of(member->pid);
	return NULL;
}

static struct error *open_request(const struct member *member, struct request *ret)
{
	struct target *target;
	TRY(targets_lock(member->pid, &target));
	*ret = request_open(target);
	return NULL;
}

static struct error *keep_replacements(struct member *member)
{
	CLEANUP(request_close) struct request request = { 0 };
	TRY(open_request(member, &request));
	struct program *program = request.lock.program;
	TRY(program_begin(program));
	TRY(program_verify(program));
	for (size_t i = 0; i < program->patches.count; i++) {
		const struct patch *patch = &program->patches.items[i];
		if (!patch->wait && (!patch->replacement || patch_is_gone(patch) ||
				     patch_state(patch) != PATCH_APPLIED))
			continue;
		struct kept_replacement *kept = APPEND(member->kept, member->kept_count);
		kept->id = patch->id;
		kept->waits = patch->wait;
		TRY(patchset_export(program, &(struct id_list){ &kept->id, 1 }, &kept->set));
	}
	return NULL;
}

static struct error *check(struct member *member)
{
	TRY(member->group->ops->change(member, true));
	member->state = MEMBER_CHECKED;
	return member->group->may_supersede ? keep_replacements(member) : NULL;
}

static struct error *change(struct member *member)
{
	TRY(member->group->ops->change(member, false));
	member->state = MEMBER_DONE;
	return NULL;
}

static struct error *restore(const struct member *member, struct request *request, uint32_t id)
{
	CLEANUP(project_free) struct project project = project_for(request);
	CLEANUP(waiting_free) struct waiting waiting = { 0 };
	struct edit_result result = { 0 };
	for (const struct kept_replacement *kept = member->kept;
	     kept < member->kept + member->kept_count; kept++)
		if (kept->id == id)
			return kept->waits ? change_apply_waiting(request, &kept->set, &project,
								  &result, &waiting)
					   : change_apply(request, &kept->set, &project, &result);
	return error_new(ERR_NO_PATCH, "patch %u came too late to be kept", id);
}

static struct error *take_back(struct member *member)
{
	const struct outcome *outcome = &member->outcome;
	CLEANUP(request_close) struct request request = { 0 };
	TRY(open_request(member, &request));
	if (outcome->made.count)
		TRY(revert_in_command(request.lock.program, &outcome->made, &request.options));
	for (size_t i = 0; i < outcome->superseded.count; i++)
		TRY(restore(member, &request, outcome->superseded.ids[i]));
	return NULL;
}

static struct error *roll_back(struct member *member)
{
	if (member->group->is_revert)
		return error_new(ERR_STATE_UNKNOWN,
				 "this process was reverted, but another was not; "
				 "run the command again");
	struct error *err = take_back(member);
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	else
		member->state = MEMBER_ROLLED_BACK;
	return error_prefix(err, "it was changed, and could not be rolled back: ");
}

static struct error *dismiss(struct member *member)
{
	struct error *err = member->guest ? member->group->ops->detach(member) : NULL;
	if (err && member->error) {
		autofree struct error *first = TAKE(member->error), *second = err;
		return error_new(first->code, "%s. The detach has failed too: %s", first->message,
				 second->message);
	}
	return error_prefix(err, "its code is as before, but the detach has failed: ");
}

/*
 * The members on one GPU. They take turns, since debuggers on one GPU block each other for seconds.
 */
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

/* Runs the action in each member, or only in the changed ones. True if no member has an error. */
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
		if (!only_changed || member->state == MEMBER_DONE)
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

bool group_run(struct group *group)
{
	struct cancel_token *token = cancel_token;
	bool ok = for_all(group, attach, false) && for_all(group, check, false);
	/* A revert cannot be rolled back, so it is not cancelled once it has begun. */
	if (group->is_revert)
		cancel_token = NULL;
	ok = ok && (group->dry_run || for_all(group, change, false));
	cancel_token = NULL;
	if (!ok)
		for_all(group, roll_back, true);
	ok &= for_all(group, dismiss, false);
	cancel_token = token;
	return ok;
}
