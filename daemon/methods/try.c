/* kernel.try. */
#include "backend/offline.h"
#include "capture/file.h"
#include "methods/trials.h"
#include "trial/trust.h"

enum { TIMING_MS = 400 };

static void trial_share_free(struct trial_share *share)
{
	kept_replays_free(&share->kept);
	replay_free(&share->replay);
}

static struct error *param_tolerance(const struct call *call, const char *name, double *ret)
{
	*ret = json_number_value(json_object_get(call->params, name));
	return *ret < 0 ? error_new(ERR_INVALID_PARAMS, "%s must not be negative", name) : NULL;
}

static struct error *param_examination(const struct call *call, struct examination *ret)
{
	struct trial_share *share = call->share;
	struct trial_settings *settings = &ret->settings;
	*ret = (struct examination){ { .limit_ms = (uint32_t)param_int(call, "limit_ms", 0),
				       .timing_ms = TIMING_MS,
				       .least_rounds = CONFIDENT_ROUNDS,
				       .locates_faults = !share->is_in_table },
				     .condition = param_string(call, "if"),
				     .timeout_ms = (uint32_t)param_int(call, "timeout_ms",
								       DEFAULT_TIMEOUT_MS),
				     .since_ms = share->since_ms };
	param_strings(call, "types", &settings->types);
	TRY(param_tolerance(call, "rtol", &settings->tolerance.rtol));
	TRY(param_tolerance(call, "atol", &settings->tolerance.atol));
	return trial_check_types(&settings->types);
}

/* Opens the capture's module as a stand-in for the program, with redirects allowed. */
static struct target *open_captured_module(struct call *call, const struct capture *capture)
{
	struct target *target = call->target = target_open_private(param_string(call, "capture"));
	struct bytes image = bytes_copy(capture->kernel.image.data, capture->kernel.image.size);
	target->program.backend = offline_open();
	target->program.backend->redirects = true;
	offline_add(target->program.backend, &image);
	json_object_set_new(call->params, "kernel", json_printable(capture->kernel.name));
	return target;
}

static struct error *try_once(struct call *call)
{
	struct trial_share *share = call->share;
	CLEANUP(examination_free) struct examination examination = { 0 };
	CLEANUP(target_close_private) struct target *stand_in = NULL;
	bool applies = param_bool(call, "apply");
	TRY(param_examination(call, &examination));
	if (param_string(call, "capture"))
		stand_in = open_captured_module(call, &share->replay.capture);
	if (stand_in) {
		examination.replay = &share->replay;
		examination.guard = &share->kept;
		TRY(call_open_request(call));
	}
	/*
	 * If nothing is applied, the launch check is skipped: the sandbox shows whether the old
	 * launch suits the new code.
	 */
	if (!applies)
		json_object_set(call->params, "same_launch", json_true());
	TRY(call_replace_examined(call, &examination, !applies));
	if (!examination.count)
		return error_new(
			ERR_NO_KERNEL,
			"%s changes no kernel that the program runs; name one to try it anyway",
			param_string(call, "path"));
	enum verdict verdict = examination_verdict(&examination);
	autojson json_t *replaced = call->result;
	share->superseded = examination.superseded;
	call->result = json_pack("{ss sO sb sO sO sn sn sn sO}", "verdict", verdict_names[verdict],
				 "trials", json_object_get(replaced, "checks"), "applied",
				 applies && verdict < VERDICT_DIFFERENT, "replacements",
				 json_object_get(replaced, "replacements"), "superseded",
				 json_object_get(replaced, "superseded"), "sweep", "best",
				 "comparison", "warnings", json_object_get(replaced, "warnings"));
	return NULL;
}

static struct error *open_file(const struct call *call, const char *path, struct replay *ret)
{
	static const char *const for_programs[] = { "pid", "kernel", "if", "apply" };
	for (size_t i = 0; i < ARRAY_SIZE(for_programs); i++)
		if (json_object_get(call->params, for_programs[i]) &&
		    !json_is_false(json_object_get(call->params, for_programs[i])))
			return error_new(
				ERR_INVALID_PARAMS,
				"a capture file has one launch and no program; leave '%s' out",
				for_programs[i]);
	TRY(check_absolute(path));
	TRY(capture_read(path, NULL, &ret->capture));
	TRY(replay_check_host(ret->capture.size));
	struct error *err = replay_open(ret);
	if (!err)
		err = replay_establish_trust(ret);
	return error_prefix(replay_advise(err ? err : replay_require_trust(ret)),
			    "%s cannot be used: ", path);
}

struct error *handle_try(struct call *call)
{
	if (call->share)
		return try_once(call);
	CLEANUP(trial_share_free) struct trial_share share = { now_ms(), KEPT_REPLAYS };
	CLEANUP(examination_free) struct examination checked = { 0 };
	const char *path = param_string(call, "capture");
	call->share = &share;
	struct error *err = param_examination(call, &checked);
	if (!err)
		err = path ? open_file(call, path, &share.replay) : call_lock_live(call);
	if (!err)
		err = param_string(call, "sweep") ? call_sweep(call, &share) : try_once(call);
	call->share = NULL;
	return err;
}
