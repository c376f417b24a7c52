#include "finder/watch.h"

#include "base/cancel.h"
#include "prober/probe_set.h"

/* In a program that has loaded more kernels than this, only those that it launches are watched. */
enum { FEW_KERNELS = 400 };
/* Events may name a kernel that has been unloaded, so it stays on record. */
enum { MOST_GONE = 4096 };

static void watched_destroy(struct watched *kernel)
{
	dataflow_free(&kernel->flow);
	stage_free(&kernel->stage);
	lines_free(&kernel->stores);
	free(kernel->gap);
	free(kernel);
}

void watch_free(struct watch *watch)
{
	for (size_t i = 0; i < watch->kernel_count; i++)
		watched_destroy(watch->kernels[i]);
	free(watch->kernels);
	free(watch->sites);
}

struct watched *watch_find(const struct watch *watch, struct function *function)
{
	for (size_t i = 0; i < watch->kernel_count; i++)
		if (!watch->kernels[i]->is_gone &&
		    watch->kernels[i]->stage.revision.site.address == function->elf.address &&
		    site_is(&watch->kernels[i]->stage.revision.site, function))
			return watch->kernels[i];
	return NULL;
}

/* A probe set under construction. */
struct weaving {
	struct watch *watch;
	struct probe_set probe_set;
	struct script **scripts;
	size_t script_count;
	uint64_t event_log, stack_limit; /* event_log: the log's offset in the payload, or 0 */
};

static void weaving_free(struct weaving *weaving)
{
	for (size_t i = 0; i < weaving->script_count; i++) {
		script_free(weaving->scripts[i]);
		free(weaving->scripts[i]);
	}
	free(weaving->scripts);
	probe_set_free(&weaving->probe_set);
}

static struct error *add_nan_probe(struct weaving *weaving, struct watched *kernel,
				   struct nan_probe nan_probe)
{
	struct watch *watch = weaving->watch;
	const struct stage *stage = &kernel->stage;
	const struct revision *revision = &stage->revision;
	uint64_t offset = linear_listing_offset(&revision->old, nan_probe.line);
	struct footing footing;
	if (watch->site_count == EVENT_LOG_SITES)
		return error_new(ERR_LIMIT, "the watch has %d sites already", EVENT_LOG_SITES);
	TRY(stage_judge(stage, &(struct recipe){ 0 }, 0, offset, false, &footing));
	if (footing.line != nan_probe.line)
		return error_new(ERR_UNSAFE, "the instruction depends on its own address");
	nan_probe.site = (uint32_t)watch->site_count;
	nan_probe.entry = kernel->entry;
	*APPEND(watch->sites, watch->site_count) = (struct site_of_watch){ nan_probe, kernel };
	struct script *script = *APPEND(weaving->scripts, weaving->script_count) =
		xcalloc(1, sizeof *script);
	script->arch = weaving->probe_set.payload.arch = revision->arch;
	nan_probe_say(&nan_probe, stage, &footing, watch->with_inf, script);
	*APPEND(weaving->probe_set.sites, weaving->probe_set.site_count) =
		(struct probe_set_site){ revision->site.address, offset,
					 word_load(revision->resident.data + offset),
					 script_reserve(script, &weaving->probe_set.payload) };
	return NULL;
}

static struct error *add_entry(struct weaving *weaving, struct watched *kernel)
{
	if (stage_registers(&kernel->stage, 0) < ENTRY_REGISTERS || kernel->flow.earlier->count)
		return error_new(ERR_UNSAFE,
				 "its launches cannot be counted at its first instruction");
	if (kernel->stage.needs.stack + (uint64_t)NAN_PROBE_STACK > weaving->stack_limit)
		return error_new(ERR_UNSAFE, "its stack is full; raise cudaLimitStackSize");
	uint32_t site = (uint32_t)weaving->watch->site_count;
	TRY(add_nan_probe(weaving, kernel, (struct nan_probe){ NAN_PROBE_ENTRY }));
	kernel->entry = site;
	return NULL;
}

static bool calls_out(const struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		if (starts_with(listing->lines[i].instruction.shape, "CALL.ABS"))
			return true;
	return false;
}

static struct error *add_kernel(struct weaving *weaving, struct watched *kernel)
{
	const struct listing *listing = &kernel->stage.revision.old.listing;
	TRY(stage_survey(&kernel->stage));
	kernel->flow = dataflow_make(listing);
	autofree struct error *refusal = add_entry(weaving, kernel);
	if (refusal)
		kernel->gap = xstrdup(refusal->message);
	else if (kernel->stage.revision.probe)
		kernel->gap = xasprintf("a store at patch %u, a probe, would be missed",
					kernel->stage.revision.probe);
	else if (kernel->is_separate && calls_out(listing))
		kernel->gap = xstrdup("the functions that it calls are compiled apart, and their "
				      "stores are left out");
	for (size_t i = 1; kernel->entry && i < listing->count; i++) {
		struct nan_probe nan_probe = { NAN_PROBE_STORE, .line = i };
		if (!(nan_probe.value_count = dataflow_stored(&kernel->flow, i, nan_probe.values)))
			continue;
		autofree struct error *err = add_nan_probe(weaving, kernel, nan_probe);
		if (!err)
			*APPEND(kernel->stores.items, kernel->stores.count) = i;
		else if (!kernel->gap)
			kernel->gap = xasprintf("some of its stores are left out, since %s",
						err->message);
	}
	return NULL;
}

static struct error *lay(struct weaving *weaving)
{
	struct watch *watch = weaving->watch;
	struct monitor *monitor = &watch->monitor;
	struct probe_set *probe_set = &weaving->probe_set;
	TRY(scripts_assemble((const struct script *const *)weaving->scripts, weaving->script_count,
			     monitor->progress));
	if (!probe_set->site_count || watch->dry_run)
		return NULL;
	probe_set->payload.device = watch->device;
	TRY(probe_set_find_allocation(probe_set, monitor->lock));
	TRY(lock_begin(monitor->lock));
	if (weaving->event_log)
		watch->event_log.arena = probe_set->allocation.arena;
	else
		TRY(event_log_check(&watch->event_log));
	uint64_t event_log = weaving->event_log ? probe_set->allocation.address + weaving->event_log
						: watch->event_log.address;
	probe_set->shared = (struct span){ event_log, event_log + sizeof(struct event_log) };
	payload_finish(&probe_set->payload, probe_set->allocation.address, &event_log);
	TRY(probe_set_lay(probe_set, monitor->lock, &monitor->options, &monitor->probe_sets));
	watch->event_log.address = event_log;
	return NULL;
}

static struct weaving weaving_make(struct watch *watch)
{
	struct weaving weaving = { watch, { "cudaliv nan", .relies_on_code = true } };
	if (!watch->site_count)
		APPEND(watch->sites, watch->site_count)->kernel = NULL;
	if (watch->event_log.address || watch->dry_run)
		return weaving;
	struct payload *payload = &weaving.probe_set.payload;
	weaving.event_log = payload_add(payload, NULL, sizeof(struct event_log));
	*(struct event_log_head *)(payload->content.data + weaving.event_log) = FIRST_HEAD;
	return weaving;
}

static bool is_due(const struct watch *watch, const struct program *program,
		   struct function *function)
{
	const struct catalog *catalog = &program->catalog;
	return function->elf.is_kernel && !function->redirect &&
	       (catalog->loaded_count <= FEW_KERNELS || !catalog->counts_launches ||
		function->elf.address == watch->named ||
		catalog_origin(catalog, function)->launches) &&
	       !patch_list_strands(&program->patches, function) && !watch_find(watch, function);
}

static int compare_due(const void *one, const void *other)
{
	const struct function *a = *(struct function *const *)one,
			      *b = *(struct function *const *)other;
	uint64_t x = a->module->info.id, y = b->module->info.id;
	return x != y ? (x > y) - (x < y) : (a > b) - (a < b);
}

/* Unless a GPU is chosen already, chooses that of the most launched kernel. */
static void choose_device(struct watch *watch, struct function *const *kernels, size_t count)
{
	const struct function *busiest = *kernels;
	for (size_t i = 0; i < count; i++)
		busiest = kernels[i]->launches > busiest->launches ? kernels[i] : busiest;
	watch->device = watch->has_device ? watch->device : busiest->module->info.device;
	watch->has_device = true;
}

static char *find_gap(const struct watch *watch, const struct program *program,
		      struct function *function)
{
	autofree struct error *err = patch_list_check_in_use(&program->patches, function, 0);
	if (function->module->info.device != watch->device)
		return xasprintf("it is on another GPU; name a kernel of GPU %u to watch that one",
				 function->module->info.device);
	return err ? xstrdup(err->message) : NULL;
}

static struct error *open_new(struct watch *watch, struct program *program)
{
	CLEANUP(object_free) struct object object = { 0 };
	autofree struct function **due = NULL;
	size_t count = 0;
	for (size_t i = 0; i < program->catalog.loaded_count; i++)
		if (is_due(watch, program, program->catalog.loaded[i]))
			*APPEND(due, count) = program->catalog.loaded[i];
	if (!count)
		return NULL;
	choose_device(watch, due, count);
	qsort(due, count, sizeof(struct function *), compare_due);
	for (size_t i = 0; i < count; i++) {
		struct bytes image = { 0 };
		if (!i || due[i]->module != due[i - 1]->module) {
			object_free(&object);
			object = (struct object){ 0 };
			TRY(program_copy_image(program, due[i]->module, &image));
			TRY(object_open(&image, &object));
		}
		struct watched *kernel = *APPEND(watch->kernels, watch->kernel_count) =
			xcalloc(1, sizeof *kernel);
		TRY(stage_open_kernel(program, due[i], &object, &kernel->stage));
		kernel->serial = due[i]->module->info.serial;
		kernel->is_separate = due[i]->module->separate;
		kernel->gap = find_gap(watch, program, due[i]);
	}
	return NULL;
}

/* The same module may have been loaded again at the same address, and then lacks the NaN probes. */
static struct error *notice_unloads(struct watch *watch, struct program *program)
{
	for (size_t i = 0; i < watch->kernel_count; i++) {
		struct watched *kernel = watch->kernels[i];
		const struct site *site = &kernel->stage.revision.site;
		struct function *function = catalog_at(&program->catalog, site->address);
		autofree uint8_t *code = NULL;
		bool is_there = site_is(site, function);
		if (kernel->is_gone ||
		    (is_there && kernel->serial == function->module->info.serial))
			continue;
		if (is_there && kernel->entry)
			TRY(program_read(program, function, CODE_RESIDENT_IN_SERIES, &code));
		kernel->is_gone =
			!is_there ||
			(kernel->entry && !patch_list_probing(&program->patches, function, 0));
		kernel->serial = is_there ? function->module->info.serial : 0;
		watch->gone_count += kernel->is_gone;
	}
	return watch->gone_count > MOST_GONE ? error_new(ERR_LIMIT,
							 "the program has unloaded more than %d "
							 "watched kernels; start again",
							 MOST_GONE)
					     : NULL;
}

static struct error *add_new(struct watch *watch)
{
	struct program_lock *lock = watch->monitor.lock;
	size_t first = watch->kernel_count;
	TRY(lock_begin(lock));
	TRY(notice_unloads(watch, lock->program));
	TRY(open_new(watch, lock->program));
	if (first == watch->kernel_count)
		return NULL;
	CLEANUP(weaving_free) struct weaving weaving = weaving_make(watch);
	struct backend *backend = lock->program->backend;
	if (backend->ops->stack)
		TRY(backend->ops->stack(backend, watch->device, &weaving.stack_limit));
	else
		weaving.stack_limit = DEFAULT_STACK;
	if (!weaving.stack_limit)
		return error_new(
			ERR_UNSAFE,
			"the watch saves registers on the stack, whose size only the agent "
			"can ask of this context; attach with --route auto");
	lock_release(lock);
	for (size_t i = first; i < watch->kernel_count; i++) {
		TRY(cancel_check());
		if (!watch->kernels[i]->gap)
			TRY(add_kernel(&weaving, watch->kernels[i]));
	}
	TRY(lay(&weaving));
	return lock_acquire(lock);
}

struct error *watch_extend(struct watch *watch)
{
	size_t kernels = watch->kernel_count, sites = watch->site_count;
	struct error *err = add_new(watch);
	if (!err || err->code == ERR_STATE_UNKNOWN)
		return err;
	while (watch->kernel_count > kernels)
		watched_destroy(watch->kernels[--watch->kernel_count]);
	watch->site_count = sites;
	return err;
}

struct error *watch_closely(struct watch *watch, struct watched *kernel)
{
	const struct dataflow *flow = &kernel->flow;
	if (kernel->is_close)
		return NULL;
	CLEANUP(weaving_free) struct weaving weaving = weaving_make(watch);
	autofree bool *marks = xcalloc(flow->listing->count, sizeof *marks);
	lock_release(watch->monitor.lock);
	cause_mark_slice(flow, &kernel->stores, marks);
	for (size_t i = 1; i < flow->listing->count; i++) {
		const struct reals *reals = &flow->reals[i];
		struct nan_probe nan_probe = {
			NAN_PROBE_RESULT, .line = i, { reals->result }, 1 + reals->operand_count
		};
		memcpy(nan_probe.values + 1, reals->operands, sizeof reals->operands);
		/* The search for the cause passes over a line that is refused. */
		if (marks[i])
			free(add_nan_probe(&weaving, kernel, nan_probe));
	}
	kernel->is_close = true;
	return lay(&weaving);
}
