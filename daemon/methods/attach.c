/* target.attach and target.detach. */
#include <strings.h>

#include "backend/processes.h"
#include "backend/reserve.h"
#include "engine/temporary.h"
#include "methods/handlers.h"
#include "methods/waiting.h"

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
	json_int_t modules = 0, kernels = 0, loaded = 0;
	for (size_t i = 0; i < program->catalog.module_count; i++)
		modules += !program->catalog.modules[i]->is_agents &&
			   !program->catalog.modules[i]->is_redirects;
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		const struct function *function = program->catalog.functions[i];
		kernels += function->elf.is_kernel;
		loaded += function->elf.is_kernel && function->loaded;
	}
	TRY(program_verify(program));
	call->result = json_pack("{si so sI sI sI sI sb s[]}", "pid", call->target->pid, "command",
				 json_printable(call->target->command), "modules", modules,
				 "kernels", kernels, "loaded", loaded, "patches",
				 (json_int_t)patch_list_in_place(&program->patches), "hold",
				 (int)call->target->hold, "warnings");
	struct live *live = call->target->live;
	struct live_report report = live_report(live);
	json_object_set_new(call->result, "fast", json_boolean(live_state(live).has_agent));
	if (report.route == ROUTE_AGENT || report.declined)
		return NULL;
	warn_of_lasting_kernels(call);
	if (!call->target->hold && !live_keeps_reserve(live))
		add_warning(
			call->result,
			"libnvidia-ml.so.1 is missing or does not tell the GPU's free memory, so "
			"no reserve is kept, and the driver takes about 20 MiB at each hold; "
			"attach with --hold for many changes");
	return NULL;
}

/* An attached target keeps its route unless another is asked for; *ret is 0 if it keeps it. */
static struct error *param_routes(const struct call *call, bool fresh, enum route *ret)
{
	const char *name = param_string(call, "route");
	*ret = param_bool(call, "fast") ? ROUTE_ANY : !fresh ? 0 : ROUTE_DEBUGGER;
	if (name || (fresh && !param_bool(call, "fast") && !param_bool(call, "hold")))
		TRY(route_parse(name ? name : env_value("CUDALIVE_ROUTE"), ret));
	return *ret == ROUTE_DEBUGGER && param_bool(call, "fast")
		       ? error_new(ERR_INVALID_PARAMS,
				   "--fast needs the agent; leave out --route debugger")
		       : NULL;
}

static struct error *attach(struct call *call, bool fresh)
{
	struct target *target = call->target;
	enum route allowed;
	TRY(param_routes(call, fresh, &allowed));
	if (fresh)
		TRY(target_open(target));
	target->hold = param_bool(call, "hold");
	live_set_linger(target->live,
			target->hold ? -1
				     : (int32_t)param_int(call, "linger_ms", DEFAULT_LINGER_MS));
	live_set_reserve(target->live,
			 (uint32_t)param_int(call, "reserve_mib", DEFAULT_RESERVE_MIB));
	if (allowed)
		TRY(call_choose_route(call, allowed));
	/*
	 * The agent's kernel is loaded before any hold of the debugger, which the load would end.
	 */
	autofree struct error *slow =
		param_bool(call, "fast") ? live_prepare_agent(target->live) : NULL;
	autofree struct error *orphaned = fresh ? target_revert_orphans(target) : NULL;
	TRY(describe_attached(call));
	if (orphaned)
		add_warning(call->result,
			    "the probes of a command that an earlier daemon ran are still in "
			    "place, as cudaliv patches shows: %s",
			    orphaned->message);
	warn_of_idle_waits(call, false);
	if (slow)
		add_warning(call->result, "for now, changes go through the debugger: %s",
			    slow->message);
	return NULL;
}

struct error *handle_attach(struct call *call)
{
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	const char *match = param_string(call, "match");
	if (!pid == !match)
		return error_new(ERR_INVALID_PARAMS, "give either a pid or a name to match; "
						     "cudaliv ps lists the CUDA processes");
	if (match)
		TRY(processes_match(match, &pid));
	TRY(targets_claim(pid, &call->target));
	bool fresh = !call->target->live;
	struct error *err = attach(call, fresh);
	if (err && fresh)
		targets_remove(call->target);
	return err;
}

struct error *handle_detach(struct call *call)
{
	CLEANUP(revert_result_free) struct revert_result reverted = { 0 };
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	/* Naming a process that an earlier daemon has patched is enough to take it over. */
	TRY(pid && !targets_has(pid) && journal_has_patches(pid)
		    ? call_attach(call, pid)
		    : targets_lock(pid, &call->target));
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
	if (condition <= LIVE_HELD && !live_state(target->live).fault)
		TRY(error_prefix(temporaries_revert(&target->program, NULL,
						    &(struct change_options){
							    .timeout_ms = DEFAULT_TIMEOUT_MS }),
				 "still attached: "));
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
	warn_of_idle_waits(call, true);
	targets_remove(target);
	return NULL;
}
