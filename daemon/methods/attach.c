/* target.attach and target.detach. */
#include "backend/link.h"
#include "backend/processes.h"
#include "backend/reserve.h"
#include "methods/handlers.h"

enum { DEFAULT_LINGER_MS = 500 };

static struct error *open_target(struct target *target)
{
	struct live *live;
	TRY(live_open(target->pid, target->start_time, &live));
	live_set_linger(live, DEFAULT_LINGER_MS);
	target->program.backend = live_backend(live);
	target->live = live;
	return journal_open(target->pid, target->start_time, &target->program.patches,
			    &target->program.journal);
}

struct error *call_attach(struct call *call, pid_t pid, bool *fresh)
{
	TRY(targets_claim(pid, &call->target));
	*fresh = !call->target->live;
	struct error *err = *fresh ? open_target(call->target) : NULL;
	if (err)
		targets_remove(call->target);
	return err;
}

static void warn_of_lasting_kernels(struct call *call)
{
	const struct running_grid *grids;
	size_t count = 0;
	autofree struct error *err = live_survey(call->target->live, &grids, &count);
	if (err)
		add_warning(call->result, "cannot tell whether a kernel keeps running: %s",
			    err->message);
	for (size_t i = 0; i < count; i++) {
		struct function *function = catalog_at(&call->target->program.catalog, grids[i].pc);
		add_warning(call->result,
			    "%s keeps running. Until it ends, the driver holds back the launches "
			    "and copies that the "
			    "program starts from now on, in every stream, even after a detach",
			    function ? function_demangled(function) : "a kernel");
	}
}

static struct error *describe_attached(struct call *call)
{
	struct program *program;
	TRY(call_begin(call, &program));
	json_int_t kernels = 0, loaded = 0;
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		const struct function *function = program->catalog.functions[i];
		kernels += function->elf.is_kernel;
		loaded += function->elf.is_kernel && function->loaded;
	}
	TRY(program_verify(program));
	call->result =
		json_pack("{si so sI sI sI sI sb s[]}", "pid", call->target->pid, "command",
			  json_printable(call->target->command), "modules",
			  (json_int_t)program->catalog.module_count, "kernels", kernels, "loaded",
			  loaded, "patches", (json_int_t)patch_list_in_place(&program->patches),
			  "hold", (int)call->target->hold, "warnings");
	warn_of_lasting_kernels(call);
	if (!call->target->hold && !reserve_is_checked(live_link(call->target->live)->status))
		add_warning(
			call->result,
			"libnvidia-ml.so.1 is missing or does not tell the GPU's free memory, so "
			"no reserve is kept, and the driver takes about 20 MiB at each hold; "
			"attach with --hold for many changes");
	return NULL;
}

/* Without an agent the attach still stands. */
static struct error *attach_fast(struct call *call)
{
	struct live *live = call->target->live;
	struct error *opened = live_open_agent(live), *err = describe_attached(call);
	call_end(call);
	autofree struct error *slow = live_start_agent(
		live, error_first(opened, err ? error_new(err->code, "%s", err->message) : NULL));
	if (!err && slow)
		add_warning(call->result,
			    "there is no fast route, so changes go through the debugger: %s",
			    slow->message);
	return err;
}

struct error *handle_attach(struct call *call)
{
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	const char *match = param_string(call, "match");
	bool fresh;
	if (!pid == !match)
		return error_new(ERR_INVALID_PARAMS, "give either a pid or a name to match; "
						     "cudaliv ps lists the CUDA processes");
	if (match)
		TRY(processes_match(match, &pid));
	TRY(call_attach(call, pid, &fresh));
	struct target *target = call->target;
	target->hold = param_bool(call, "hold");
	live_set_linger(target->live,
			target->hold ? -1
				     : (int32_t)param_int(call, "linger_ms", DEFAULT_LINGER_MS));
	live_set_reserve(target->live,
			 (uint32_t)param_int(call, "reserve_mib", DEFAULT_RESERVE_MIB));
	struct error *err = param_bool(call, "fast") ? attach_fast(call) : describe_attached(call);
	if (!err)
		json_object_set_new(call->result, "fast",
				    json_boolean(live_state(target->live).fast));
	if (err && fresh)
		targets_remove(target);
	return err;
}

struct error *handle_detach(struct call *call)
{
	CLEANUP(revert_result_free) struct revert_result reverted = { 0 };
	TRY(call_lock(call));
	struct target *target = call->target;
	if (target_is_file(target))
		return call_close_file(call);
	enum live_condition condition = live_state(target->live).condition;
	if (param_bool(call, "revert") && condition != LIVE_EXITED &&
	    patch_list_in_place(&target->program.patches)) {
		struct program *program;
		struct change_options options = param_change_options(call);
		TRY(call_begin(call, &program));
		TRY(error_prefix(revert_patches(program, NULL, &options, &reverted),
				 "still attached: "));
		call_end(call);
	}
	if (condition != LIVE_WORKER_LOST)
		TRY(error_prefix(
			live_release(target->live),
			"still attached, and the debugger is released as soon as possible: "));
	if (condition == LIVE_EXITED)
		patch_list_free(&target->program.patches);
	call->result = json_pack("{si sI so s[]}", "pid", target->pid, "patches",
				 (json_int_t)patch_list_in_place(&target->program.patches),
				 "reverted", json_ids(&reverted.reverted), "warnings");
	if (condition == LIVE_EXITED)
		add_warning(call->result, "process %d had exited", target->pid);
	if (condition == LIVE_WORKER_LOST)
		add_warning(call->result,
			    "the worker had died holding the debugger, so the GPU work of process "
			    "%d may hang",
			    target->pid);
	targets_remove(target);
	return NULL;
}
