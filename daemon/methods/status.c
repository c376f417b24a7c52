/* daemon.status. It never waits for a target that another call has locked. */
#include <unistd.h>

#include "config.h"
#include "methods/handlers.h"

enum { MANY_HOLDS = 25 };

/* `program` is NULL when another call has locked the target. */
static json_t *describe_fault(const struct gpu_fault *fault, const struct program *program)
{
	struct function *function = program ? catalog_at(&program->catalog, fault->pc) : NULL;
	json_t *item = function ? json_place(function->elf.name, function->elf.address,
					     fault->pc - function->elf.address)
				: json_pack("{sn so? sn}", "kernel", "address",
					    fault->pc ? json_address(fault->pc) : NULL, "offset");
	const struct patch *patch = program ? patch_list_at(&program->patches, fault->pc) : NULL;
	if (program && !patch)
		patch = patch_list_lasting_near(&program->patches, fault->pc);
	if (function && !patch)
		patch = patch_list_redirecting(&program->patches, function);
	json_object_set_new(item, "cause", json_printable(fault->cause));
	json_object_set_new(item, "device", json_integer(fault->device));
	json_object_set_new(item, "patch", patch ? json_integer(patch->id) : json_null());
	return item;
}

static void warn_of_newest_patch(json_t *item, const struct program *program, const char *event)
{
	for (size_t i = program->patches.count; i--;) {
		if (!patch_is_gone(&program->patches.items[i]) &&
		    !program->patches.items[i].temporary) {
			add_warning(item, "%s while it had patches; the newest is patch %u", event,
				    program->patches.items[i].id);
			return;
		}
	}
}

static struct error *look_for_fault(struct target *target)
{
	struct live_state state = live_state(target->live);
	if (state.fault || state.condition > LIVE_HELD ||
	    !patch_list_in_place(&target->program.patches))
		return NULL;
	return live_look_for_fault(target->live);
}

static json_t *describe_target(struct target *target, bool quick)
{
	static const char *const conditions[] = {
		[LIVE_IDLE] = "idle",
		[LIVE_HELD] = "held",
		[LIVE_EXITED] = "exited",
		[LIVE_WORKER_LOST] = "worker_lost",
	};
	const struct program *program = target_try_lock(target) ? &target->program : NULL;
	struct live *live = target->live;
	autofree struct error *unseen = program && live && !quick ? look_for_fault(target) : NULL;
	struct live_state state = live ? live_state(live) : (struct live_state){ 0 };
	json_t *fault = state.fault ? describe_fault(state.fault, program) : NULL;
	json_t *item = json_pack(
		"{si so ss sb si so? so? so? s[]}", "pid", target->pid, "command",
		json_printable(target->command), "state",
		live			 ? conditions[state.condition]
		: target_is_file(target) ? "file"
					 : "attaching",
		"hold", (int)target->hold, "holds", state.holds, "worker",
		state.worker ? json_integer(state.worker) : NULL, "patches",
		program ? json_integer((json_int_t)patch_list_in_place(&program->patches)) : NULL,
		"fault", fault, "warnings");
	json_object_set_new(item, "fast", json_boolean(state.has_agent));
	json_object_set_new(
		item, "route",
		json_string(live ? route_names[state.has_agent ? ROUTE_AGENT : ROUTE_DEBUGGER]
				 : "file"));
	if (unseen && state.condition <= LIVE_HELD)
		add_warning(item, "cannot look for %s: %s",
			    fault ? "the fault's place" : "a GPU fault", unseen->message);
	if (state.holds >= MANY_HOLDS && state.condition <= LIVE_HELD)
		add_warning(item,
			    "the debugger has been taken %u times, and the driver keeps about 20 "
			    "MiB of GPU memory each time; attach with --hold or a longer --linger",
			    state.holds);
	if (state.condition == LIVE_WORKER_LOST)
		add_warning(item, "its worker died while it held the debugger, so its GPU work may "
				  "hang; restart it if so");
	if (program && fault && json_is_null(json_object_get(fault, "patch")))
		warn_of_newest_patch(item, program,
				     state.fault->pc ? "its GPU faulted outside the patched kernels"
						     : "its GPU faulted");
	else if (program && !fault && state.condition == LIVE_EXITED)
		warn_of_newest_patch(item, program, "it ended");
	if (program)
		target_unlock(target);
	return item;
}

struct error *handle_status(struct call *call)
{
	pid_t only = (pid_t)param_int(call, "pid", 0);
	json_t *attached = json_array(), *detached = json_array();
	call->result = json_pack("{si ss so so}", "pid", getpid(), "version", CUDALIVE_VERSION,
				 "targets", attached, "detached", detached);
	struct target **list;
	size_t count = targets_list(&list);
	for (size_t i = 0; i < count; i++)
		if (!only || list[i]->pid == only)
			json_array_append_new(attached,
					      describe_target(list[i], param_bool(call, "quick")));
	targets_unlist(list, count);

	autofree pid_t *patched = NULL;
	count = journal_list_processes(&patched);
	for (size_t i = 0; i < count; i++)
		if (!targets_has(patched[i]) && (!only || patched[i] == only))
			json_array_append_new(detached, json_integer(patched[i]));
	if (only && !json_array_size(attached) && !json_array_size(detached))
		return error_new(ERR_NOT_ATTACHED,
				 "process %d is not attached; run cudaliv attach %d", only, only);
	return NULL;
}
