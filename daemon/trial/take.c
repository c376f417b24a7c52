#include "trial/take.h"

#include "backend/captures.h"
#include "base/cancel.h"
#include "linker/resident_module.h"
#include "trial/pointers.h"
#include "trial/trust.h"
#include "wire/errors.h"

/* A pool can hold a whole model, so a first capture takes this much of it after each pointer. */
enum { FIRST_REACH = 64 << 20, WIDENING = 8 };
enum { POINTER_DEPTH = 4, OTHER_LAUNCHES = 2, LONGEST_NAP_MS = 10, LEAST_END_MS = 3000 };
enum { FETCHING_MS = 20 }; /* the longest fetch before other requests get the lock */

struct taker {
	const struct taking *taking;
	struct snapshot snapshot;
	struct resident_module resident_module;
	struct function *kernel; /* the snapshot's copy */
	struct opened_kernel opened;
	struct sandbox_place place;
	uint64_t stack;
	bool has_edits;
	struct capture_order order;
	struct capture_report report;
};

static void taker_destroy(struct taker **taker)
{
	opened_kernel_free(&(*taker)->opened);
	resident_module_free(&(*taker)->resident_module);
	snapshot_free(&(*taker)->snapshot);
	free(*taker);
}

static bool is_captured(const struct resident_module *resident_module, size_t symbol)
{
	return variable_is_captured(&resident_module->compiled,
				    &resident_module->compiled.symbols[symbol]) &&
	       may_be_address(resident_module->loaded.symbols[symbol].value);
}

static struct error *add_variables(struct taker *taker)
{
	const struct resident_module *resident_module = &taker->resident_module;
	struct capture_order *order = &taker->order;
	for (size_t i = 0; i < resident_module->compiled.symbol_count; i++) {
		uint64_t address = resident_module->loaded.symbols[i].value;
		if (!is_captured(resident_module, i))
			continue;
		if (order->extra_count == MOST_REGIONS_CAPTURED)
			return error_new(ERR_LIMIT, "its module has more than %d variables",
					 MOST_REGIONS_CAPTURED);
		order->extras[order->extra_count++] =
			(struct span){ address,
				       address + resident_module->compiled.symbols[i].size };
	}
	return NULL;
}

static struct error *resolve(struct taker *taker)
{
	const struct taking *taking = taker->taking;
	struct program *program = taking->lock->program;
	TRY(lock_begin(taking->lock));
	struct function *kernel = catalog_at(&program->catalog, taking->address);
	if (!kernel)
		return module_gone_error();
	TRY(capture_check_replayable(kernel->elf.name));
	TRY(captures_check(taking->live));
	taker->kernel = snapshot_add_function(&taker->snapshot, kernel);
	taker->has_edits = patch_list_has_edits(&program->patches, kernel);
	struct module *module = taker->kernel->module;
	taker->place = (struct sandbox_place){ live_pid(taking->live),
					       live_gpu_id(taking->live, module->info.device) };
	TRY(snapshot_fetch(&taker->snapshot, module));
	TRY(program->backend->ops->stack(program->backend, module->info.device, &taker->stack));
	lock_release(taking->lock);
	TRY(resident_module_open(&taker->snapshot, module, &taker->resident_module));
	TRY(kernel_of_cubin(&taker->resident_module.compiled.image, taker->kernel->elf.name,
			    &taker->opened));
	return add_variables(taker);
}

static struct error *none_came(const struct taker *taker)
{
	const struct capture_report *report = &taker->report;
	uint32_t timeout_ms = taker->taking->timeout_ms;
	if (*report->obstacle)
		return error_new(ERR_INCOMPATIBLE, "no launch could be captured in %u ms, since %s",
				 timeout_ms, report->obstacle);
	return error_new(ERR_TIMEOUT, "no launch %s in %u ms", report->unmet ? "met --if" : "came",
			 timeout_ms);
}

static struct error *refusal(const struct taker *taker)
{
	const struct capture_report *report = &taker->report;
	switch (report->state) {
	case CAPTURE_TOO_LARGE:
		return error_new(
			ERR_LIMIT,
			"the launch reaches %.0f MiB in %u allocations, and the limits are "
			"%.0f MiB and %d",
			in_mib(report->bytes), report->region_count,
			in_mib(taker->order.most_bytes), MOST_REGIONS_CAPTURED - 1);
	case CAPTURE_NO_ROOM:
		return error_new(
			ERR_LIMIT,
			"the GPU has %.0f MiB free, and the capture needs twice the %.0f that the "
			"launch reaches, beside %.0f that stay for the program",
			in_mib(report->free_bytes), in_mib(report->bytes),
			in_mib(PROGRAMS_SPARE_BYTES));
	case CAPTURE_HAS_PEERS:
		return error_new(ERR_UNSAFE, "the launch reaches another GPU's memory, as a "
					     "communication kernel does, and is never replayed");
	default:
		return error_new(ERR_DRIVER, "%s",
				 *report->obstacle ? report->obstacle
						   : "the agent has lost the capture");
	}
}

static struct error *await_capture(struct taker *taker)
{
	const struct taking *taking = taker->taking;
	double start = now_ms();
	for (;;) {
		TRY(captures_ask(taking->live, CAPTURE_ASK, &taker->report));
		double waited = now_ms() - start;
		enum capture_state state = taker->report.state;
		if (state == CAPTURE_IDLE || state >= CAPTURE_DONE)
			return state == CAPTURE_DONE ? NULL : refusal(taker);
		if (state == CAPTURE_ARMED && waited > taking->timeout_ms)
			return none_came(taker);
		if (waited > taking->timeout_ms + MAX(taking->timeout_ms, LEAST_END_MS))
			return error_new(ERR_TIMEOUT, "the launch has not ended after %.0f ms",
					 waited);
		lock_release(taking->lock);
		sleep_ms(MIN(waited / 4, LONGEST_NAP_MS));
		TRY(cancel_check());
		TRY(lock_acquire(taking->lock));
	}
}

static void describe_replacement(const struct taker *taker, struct capture *ret)
{
	const struct patch_list *patches = &taker->taking->lock->program->patches;
	const struct patch *patch = taker->report.patch
					    ? patch_list_find(patches, taker->report.patch)
					    : patch_list_replacing(patches, taker->kernel, 0);
	CLEANUP(opened_kernel_free) struct opened_kernel new = { 0 };
	if (!patch || !patch->replacement || (patch_redirect(patch) && !taker->report.patch))
		return;
	/*
	 * The cubin that replaces a device function may lack the kernel. The capture is then not
	 * trusted.
	 */
	autofree struct error *lacking =
		kernel_of_cubin(&patch->replacement->cubin, patch->replacement->from, &new);
	if (!lacking)
		lacking = kernel_reshape(&ret->kernel, &taker->opened, &new, &taker->report.shape,
					 &ret->replacement);
	if (lacking)
		captured_kernel_free(&ret->replacement);
}

static struct error *describe(const struct taker *taker, struct capture *ret)
{
	const struct capture_report *report = &taker->report;
	const struct resident_module *resident_module = &taker->resident_module;
	*ret = (struct capture){ taker->kernel->module->arch,
				 (uint32_t)taker->stack,
				 { xstrdup(taker->kernel->elf.name),
				   bytes_copy(resident_module->compiled.image.data,
					      resident_module->compiled.image.size),
				   bytes_copy(report->arguments, report->argument_size),
				   report->launch } };
	if (taker->opened.needs.cluster)
		memset(ret->kernel.launch.function_cluster, 0,
		       sizeof report->launch.function_cluster);
	for (size_t i = 0; i < report->region_count; i++)
		*APPEND(ret->regions, ret->region_count) = report->regions[i];
	for (size_t i = 0; i < resident_module->compiled.symbol_count; i++)
		if (is_captured(resident_module, i))
			*APPEND(ret->variables, ret->variable_count) = (struct captured_variable){
				xstrdup(resident_module->compiled.symbols[i].name),
				resident_module->loaded.symbols[i].value,
				resident_module->compiled.symbols[i].size
			};
	describe_replacement(taker, ret);
	return capture_lay_out(ret);
}

/* Reads the regions from the agent's copy, starting at *from, and advances *from. */
static struct error *fetch(const struct taker *taker, const struct capture *capture, uint64_t *from,
			   struct bytes *ret)
{
	const struct taking *taking = taker->taking;
	struct code_unit unit = function_unit(taker->kernel);
	double since = now_ms();
	uint64_t filled = 0;
	TRY(memory_make(capture->size, ret));
	for (const struct span *region = capture->regions;
	     region < capture->regions + capture->region_count; region++) {
		uint64_t at = capture_offset(capture, region->start),
			 end = at + region->end - region->start;
		memset(ret->data + filled, GAP_BYTE, at - filled);
		for (uint64_t size; (size = end - at); at += size, *from += size) {
			if (now_ms() > since + FETCHING_MS) {
				lock_release(taking->lock);
				TRY(cancel_check());
				TRY(lock_acquire(taking->lock));
				since = now_ms();
			}
			TRY(captures_fetch(taking->live, &unit, *from, &size, ret->data + at));
		}
		filled = end;
	}
	memset(ret->data + filled, GAP_BYTE, capture->size - filled);
	return NULL;
}

static struct error *arm_and_fetch(struct taker *taker, struct capture *ret)
{
	struct code_unit unit = function_unit(taker->kernel);
	uint64_t from = 0;
	TRY(lock_acquire(taker->taking->lock));
	TRY(captures_arm(taker->taking->live, &unit, &taker->order));
	TRY(await_capture(taker));
	TRY(describe(taker, ret));
	TRY(replay_check_host(ret->size));
	TRY(fetch(taker, ret, &from, &ret->before));
	return fetch(taker, ret, &from, &ret->after);
}

/* Leaves *ret as it is after an error. */
static struct error *capture_once(struct taker *taker, struct capture *ret)
{
	struct program_lock *lock = taker->taking->lock;
	struct capture capture = { 0 };
	struct error *err = arm_and_fetch(taker, &capture);
	struct cancel_token *token = TAKE(cancel_token);
	autofree struct capture_report *last = xcalloc(1, sizeof *last);
	autofree struct error *detached = lock_acquire(lock);
	if (!detached)
		free(captures_ask(taker->taking->live, CAPTURE_DROP, last));
	cancel_token = token;
	lock_release(lock);
	capture_free(err ? &capture : ret);
	if (!err)
		*ret = capture;
	return err;
}

/*
 * Adds the memory that pointers in the capture lead to to the next capture's order. *ret is whether
 * any was added.
 */
static struct error *order_pointed(struct taker *taker, const struct capture *capture, bool *ret)
{
	const struct taking *taking = taker->taking;
	struct capture_order *order = &taker->order;
	autofree uint64_t *addresses = NULL;
	size_t count = pointers_leaving(capture, MOST_ASKED_ADDRESSES, &addresses);
	if (count) {
		TRY(lock_acquire(taking->lock));
		TRY(captures_keep_mapped(taking->live, addresses, &count));
		lock_release(taking->lock);
	}
	/*
	 * With too many addresses, one in each page stands for the rest, which a later capture
	 * finds.
	 */
	uint64_t grain = count > MOST_REGIONS_CAPTURED - order->extra_count ? CAPTURE_PAGE : 1;
	*ret = count && order->extra_count < MOST_REGIONS_CAPTURED;
	for (size_t i = 0; i < count && order->extra_count < MOST_REGIONS_CAPTURED; i++)
		if (!i || addresses[i - 1] / grain != addresses[i] / grain)
			order->extras[order->extra_count++] = (struct span){ addresses[i] };
	return NULL;
}

/*
 * Only a capture shows the pointers in memory, so a later launch is captured together with the
 * memory that they lead to. The pointers may be left over from other work, so the earlier capture
 * is kept if the later one fails.
 */
static struct error *capture_deeply(struct taker *taker, struct capture *ret)
{
	TRY(capture_once(taker, ret));
	for (int depth = 0; depth < POINTER_DEPTH; depth++) {
		uint32_t extra_count = taker->order.extra_count;
		bool leads_on = false;
		TRY(order_pointed(taker, ret, &leads_on));
		autofree struct error *err = leads_on ? capture_once(taker, ret) : NULL;
		if (err && err->code != ERR_LIMIT && err->code != ERR_TIMEOUT)
			return TAKE(err);
		if (err)
			taker->order.extra_count = extra_count;
		if (err || !leads_on)
			break;
	}
	return NULL;
}

static struct error *attempt(struct taker *taker, struct replay *ret)
{
	replay_free(ret);
	ret->place = taker->place;
	TRY(capture_deeply(taker, &ret->capture));
	TRY(replay_open(ret));
	TRY(replay_establish_trust(ret));
	if (ret->distrust && taker->has_edits)
		append_text(&ret->distrust,
			    "; if the kernel's edits or probes cause that, revert them, "
			    "since the sandbox runs the code as it was loaded");
	return NULL;
}

struct error *take_replay(const struct taking *taking, struct replay *ret)
{
	CLEANUP(taker_destroy) struct taker *taker = xcalloc(1, sizeof *taker);
	struct capture_order *order = &taker->order;
	taker->taking = taking;
	taker->snapshot.lock = taking->lock;
	order->reach = FIRST_REACH;
	order->most_bytes = taking->most_bytes;
	order->spare_bytes = PROGRAMS_SPARE_BYTES;
	order->node = taking->node;
	order->condition = taking->condition;
	struct error *err = resolve(taker);
	lock_release(taking->lock);
	TRY(err);
	while ((err = attempt(taker, ret)) && err->code == ERR_UNTRUSTED && taker->report.is_cut &&
	       order->reach < order->most_bytes) {
		free(err);
		order->reach *= WIDENING;
	}
	for (int i = 0; !err && ret->distrust && taking->insists && i < OTHER_LAUNCHES; i++) {
		CLEANUP(replay_free) struct replay other = { 0 };
		order->node++;
		sandbox_stop(&ret->sandbox);
		autofree struct error *failure = attempt(taker, &other);
		if (failure)
			return cancel_check();
		replay_free(ret);
		*ret = other;
		other = (struct replay){ 0 };
	}
	return err;
}
