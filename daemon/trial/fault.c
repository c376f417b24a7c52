#include "trial/fault.h"

#include "base/cancel.h"
#include "base/procfs.h"
#include "finder/catch.h"
#include "inspector/reference.h"

enum { CATCHING_MS = 15000, HALTED_MS = 120000, CHANGE_MS = 5000, FIRST_LOOK_MS = 100 };

void trial_fault_free(struct trial_fault *fault)
{
	free(fault->cause);
	free(fault->instruction);
	words_free(&fault->chain);
}

struct hunt {
	struct catch catch;
	struct sandbox sandbox;
	struct program program;
	struct program_lock lock;
};

static void hunt_free(struct hunt *hunt)
{
	catch_free(&hunt->catch);
	sandbox_stop(&hunt->sandbox);
	program_free(&hunt->program);
}

/* No other request knows of this program. */
static struct error *take_freely(struct program_lock *lock)
{
	(void)lock;
	return NULL;
}

static void give_freely(struct program_lock *lock)
{
	(void)lock;
}

static void launch(struct catch *catch)
{
	sandbox_send(&((struct hunt *)catch)->sandbox,
		     &(struct sandbox_request){ SANDBOX_RUN, SLOT_NEW, .limit_ms = HALTED_MS });
	sleep_ms(FIRST_LOOK_MS);
	free(live_look_for_fault(catch->monitor.live));
}

static void take_findings(const struct catch *catch, struct trial_fault *ret)
{
	const struct warp_state *warp = &catch->fault.warp;
	const struct warp_group *place = catch->place.count ? catch->place.groups : NULL;
	free(ret->cause);
	*ret = (struct trial_fault){ xstrdup(catch->fault.cause),
				     .has_block = warp->lanes,
				     .has_thread = catch->access.has_lane,
				     .has_address = catch->access.has_address,
				     .block = warp->block,
				     .address = catch->access.address };
	if (ret->has_thread)
		ret->thread = thread_of_lane(warp, catch->access.lane);
	if (!place || !place->text)
		return;
	ret->instruction = xstrdup(place->text);
	ret->offset = place->offset;
	words_add_all(&ret->chain, &place->chain);
}

static struct error *hunt_down(const struct replay *replay, const struct captured_kernel *kernel,
			       struct trial_fault *ret)
{
	CLEANUP(opened_kernel_free) struct opened_kernel opened = { 0 };
	CLEANUP(hunt_free) struct hunt hunt = { 0 };
	struct proc_stat stat = { 0 };
	struct live *live;
	TRY(kernel_of_cubin(&kernel->image, kernel->name, &opened));
	TRY(sandbox_start(&hunt.sandbox, &replay->place, &replay->capture, &replay->start));
	TRY(replay_load(replay, &hunt.sandbox, SLOT_NEW, kernel, &opened.object,
			&(struct sandbox_reply){ 0 }));
	proc_stat(hunt.sandbox.pid, &stat);
	TRY(live_open(hunt.sandbox.pid, stat.start_time, &live));
	live_set_linger(live, CATCHING_MS);
	/* Each suspension can stall the program, and the agent needs none for the guards. */
	free(live_start_agent(live));
	hunt.program.backend = live_backend(live);
	hunt.lock = (struct program_lock){ &hunt.program, take_freely, give_freely, true };
	hunt.catch = (struct catch){ { &hunt.lock,
				       live,
				       hunt.sandbox.pid,
				       NULL,
				       cancel_requested,
				       { .timeout_ms = CHANGE_MS } },
				     CATCHING_MS,
				     launch,
				     { .guards_accesses = true } };
	TRY(catch_run_to_kill(&hunt.catch));
	if (!*hunt.catch.fault.cause)
		return error_new(ERR_TIMEOUT, "it did not fault again under the debugger");
	take_findings(&hunt.catch, ret);
	return NULL;
}

static struct error *compile_with_lines(const struct build *build, const struct product *product,
					struct bytes *ret)
{
	struct build lined = { .flags = build->flags };
	struct bytes content = bytes_copy(build->content.data, build->content.size);
	const struct product *again = NULL;
	lined.flags.options = (struct words){ 0 };
	words_add_all(&lined.flags.options, &build->flags.options);
	words_add(&lined.flags.options, "--generate-line-info");
	struct error *err = build_take(&lined, build->path, &content);
	if (!err && !(err = build_product(&lined, &product->variant, &again)))
		*ret = bytes_copy(again->object.image.data, again->object.image.size);
	lined.flags = (struct flags){ .options = lined.flags.options };
	build_free(&lined);
	return err;
}

struct error *fault_locate(const struct replay *replay, const struct captured_kernel *kernel,
			   const struct build *build, const struct product *product,
			   struct trial_fault *ret)
{
	CLEANUP(bytes_free) struct bytes lined = { 0 };
	struct captured_kernel copy = *kernel;
	if (product && build->kind == BUILD_SOURCE && !cubin_has_lines(&kernel->image))
		TRY(compile_with_lines(build, product, &lined));
	if (lined.data)
		copy.image = lined;
	return hunt_down(replay, &copy, ret);
}
