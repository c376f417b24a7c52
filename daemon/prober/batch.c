#include "prober/batch.h"

#include <inttypes.h>

#include "prober/line_sites.h"
#include "prober/stamps.h"

void batch_reset(struct batch *batch)
{
	for (struct probe_site *site = batch->sites; site < batch->sites + batch->site_count;
	     site++) {
		free(site->place);
		free(site->code.offsets);
		free(site->instruction);
		free(site->refusal);
		trampoline_free(&site->trampoline);
		words_free(&site->listing);
	}
	for (size_t i = 0; i < batch->stage_count; i++) {
		stage_free(batch->stages[i]);
		free(batch->stages[i]);
	}
	free(TAKE(batch->sites));
	free(TAKE(batch->stages));
	batch->site_count = batch->stage_count = 0;
	snapshot_free(&batch->snapshot);
	words_cut(&batch->warnings, 0);
}

void batch_free(struct batch *batch)
{
	batch_reset(batch);
	recipe_free(&batch->recipe);
	words_free(&batch->warnings);
}

struct error *not_a_kernel_error(void)
{
	return error_new(ERR_INVALID_PARAMS,
			 "only a whole kernel has launches; name one, with no offset");
}

static struct error *add_probe_sites(struct batch *batch, const char *place)
{
	CLEANUP(line_codes_free) struct line_codes codes = { 0 };
	if (is_source_line(place) && batch->timed)
		return not_a_kernel_error();
	if (is_source_line(place))
		TRY(line_codes_find(batch->lock, place, &codes));
	else
		APPEND(codes.items, codes.count)->count = 0;
	for (size_t i = 0; i < codes.count; i++) {
		*APPEND(batch->sites, batch->site_count) =
			(struct probe_site){ xstrdup(place), .code = codes.items[i] };
		codes.items[i].offsets = NULL;
	}
	return NULL;
}

static struct error *open_probe_site(struct batch *batch, struct probe_site *site)
{
	struct location at = { catalog_at(&batch->lock->program->catalog, site->code.function) };
	if (!site->code.count) {
		TRY(location_find(&batch->lock->program->catalog, site->place, &at));
		if (batch->timed && !batch->beneath)
			at.function = catalog_follow(&batch->lock->program->catalog, at.function);
		*APPEND(site->code.offsets, site->code.count) = at.offset;
	} else if (!at.function ||
		   at.function->elf.size <= site->code.offsets[site->code.count - 1]) {
		return error_new(ERR_MODULE_GONE,
				 "the module with %s has just been unloaded; try again",
				 site->place);
	}
	for (size_t i = 0; i < batch->stage_count; i++)
		if (batch->stages[i]->revision.site.address == at.function->elf.address)
			site->stage = batch->stages[i];
	if (site->stage)
		return NULL;
	if (batch->stage_count &&
	    at.function->module->info.device != batch->stages[0]->revision.site.device)
		return error_new(ERR_AMBIGUOUS,
				 "the places lie on several GPUs; probe one GPU at a time, by the "
				 "addresses that cudaliv kernels lists");
	site->stage = *APPEND(batch->stages, batch->stage_count) = xcalloc(1, sizeof *site->stage);
	return stage_open(&batch->snapshot, at.function, site->stage);
}

struct error *batch_resolve(struct batch *batch, const struct words *places)
{
	for (size_t i = 0; i < places->count; i++)
		TRY(add_probe_sites(batch, places->items[i]));
	TRY(lock_begin(batch->lock));
	batch->snapshot.lock = batch->lock;
	for (size_t i = 0; i < batch->site_count; i++)
		TRY(open_probe_site(batch, &batch->sites[i]));
	snapshot_add_patches(&batch->snapshot);
	struct patch *ignored = patch_list_find(&batch->snapshot.patches, batch->beneath);
	if (ignored)
		patch_first_range(ignored)->gone = true;
	for (size_t i = 0; batch->hook && i < batch->stage_count; i++)
		TRY(stage_open_home(&batch->snapshot, batch->stages[i]));
	return NULL;
}

/* Checks a site, and updates *offset to where the probe would lie. */
static struct error *judge(const struct batch *batch, const struct probe_site *site,
			   const struct hook *hook, uint64_t *offset, bool after,
			   struct footing *footing)
{
	const struct stage *stage = site->stage;
	TRY(patch_list_check_in_use(&batch->snapshot.patches, stage->function, *offset));
	TRY(stage_judge(stage, &batch->recipe, hook->registers, *offset, after, footing));
	*offset = linear_listing_offset(&stage->revision.old, footing->line);
	for (const struct probe_site *other = batch->sites; other < site; other++)
		if (!other->refusal && other->stage == stage && other->offset == *offset)
			return error_new(ERR_OVERLAP, "%s has that instruction already",
					 other->place);
	return NULL;
}

static struct error *refuse(const struct batch *batch, const struct probe_site *site,
			    const struct hook *hook, struct error *reason)
{
	enum { FARTHEST = 512 * INSTRUCTION_SIZE };
	autofree struct error *owned = reason;
	struct function *function = site->stage->function;
	/* The program may have a kernel of its own with the name of a redirect's. */
	const struct patch *redirect = patch_list_redirecting(&batch->snapshot.patches, function);
	autofree char *whole =
		demangle(redirect && function->elf.is_kernel ? redirect->replacement->name
							     : function->elf.name);
	autofree char *name = bare_name(whole);
	autofree char *advice = NULL;
	uint64_t start = site->offset - site->offset % INSTRUCTION_SIZE;
	struct footing footing;
	for (uint64_t step = 0; !advice && step / 2 <= FARTHEST; step += INSTRUCTION_SIZE) {
		uint64_t away = (step / INSTRUCTION_SIZE + 1) / 2 * INSTRUCTION_SIZE;
		uint64_t offset = step / INSTRUCTION_SIZE % 2 ? start + away : start - away;
		if (offset >= function->elf.size)
			continue;
		autofree struct error *err = judge(batch, site, hook, &offset, false, &footing);
		if (!err)
			advice = xasprintf("the nearest place that can be probed is %s+0x%" PRIx64,
					   name, offset);
	}
	return error_new(owned->code, "cannot probe %s+0x%" PRIx64 ": %s; %s", name, site->offset,
			 owned->message,
			 advice ? advice : "no place near it can be probed like that");
}

/* Takes the first offset that can be probed. If there is none, returns the error for the first. */
static struct error *choose_offset(struct batch *batch, struct probe_site *site,
				   const struct hook *hook, struct footing *footing)
{
	const struct listing *listing = &site->stage->revision.old.listing;
	autofree struct error *first = NULL;
	for (size_t i = 0; i < site->code.count; i++) {
		uint64_t offset = site->code.offsets[i];
		bool after = is_source_line(site->place) && line_site_is_after(site->stage, offset);
		autofree struct error *err = judge(batch, site, hook, &offset, after, footing);
		if (err && !first) {
			site->offset = offset;
			first = TAKE(err);
		} else if (!err) {
			if (first)
				words_add(&batch->warnings,
					  "the values of %s show best at +0x%" PRIx64
					  ", which cannot be probed (%s), so the probe sees "
					  "another step of the line",
					  site->place, site->offset, first->message);
			site->offset = offset;
			site->after = footing->after;
			site->instruction = listing_text(listing, &listing->lines[footing->line]);
			return NULL;
		}
	}
	return TAKE(first);
}

/* A line in a short `if` often becomes an instruction with a guard, which every thread passes. */
static void warn_of_guard(struct batch *batch, const struct probe_site *site)
{
	const char *guard = site->instruction + 1;
	int length = (int)strcspn(guard, " ");
	if (*site->instruction == '@' && !batch->condition && !memchr(guard, 'U', (size_t)length))
		words_add(&batch->warnings,
			  "the probe for %s also sees the threads that skip '%s'; add --if '%.*s' "
			  "to leave them out",
			  site->place, site->instruction, length, guard);
}

static struct error *make_probe_site(struct batch *batch, struct probe_site *site)
{
	struct hook hook = { 0 };
	struct footing footing;
	bool is_line = is_source_line(site->place);
	autofree char *others = NULL;
	if (is_line)
		TRY(line_sites_rank(&site->code, site->stage, &others));
	if (batch->hook)
		TRY(hook_compile(batch->build, batch->hook, site->stage,
				 stage_registers(site->stage, *site->code.offsets), &batch->recipe,
				 &hook));
	site->refusal = choose_offset(batch, site, &hook, &footing);
	if (site->refusal) {
		site->refusal = refuse(batch, site, &hook, site->refusal);
		return batch->keep_going ? NULL : TAKE(site->refusal);
	}
	if (is_line)
		warn_of_guard(batch, site);
	if (others)
		words_add(&batch->warnings,
			  "%s also has code at %s of %s, which the probe does not see", site->place,
			  others, function_demangled(site->stage->function));
	if (batch->timed) {
		trampoline_make_stamp(site->stage, &footing, &site->trampoline);
		return NULL;
	}
	return trampoline_make(site->stage, &footing, &batch->recipe, batch->hook ? &hook : NULL,
			       &batch->warnings, &site->trampoline);
}

static struct error *find_stack_limit(struct batch *batch, uint64_t *ret)
{
	TRY(lock_acquire(batch->lock));
	struct backend *backend = batch->lock->program->backend;
	*ret = DEFAULT_STACK;
	if (!backend->ops->stack)
		return NULL;
	TRY(lock_begin(batch->lock));
	TRY(backend->ops->stack(backend, batch->stages[0]->revision.site.device, ret));
	if (*ret)
		return NULL;
	*ret = DEFAULT_STACK;
	return batch->force ? NULL
			    : error_new(ERR_UNSAFE, "a probe saves registers on the stack, whose "
						    "size cudalive can only ask of a GPU's "
						    "primary context; pass --force unless the "
						    "program has lowered its stack limit");
}

static struct error *check_stack(struct batch *batch)
{
	uint64_t limit = 0;
	for (struct probe_site *site = batch->sites; site < batch->sites + batch->site_count;
	     site++) {
		uint32_t own = site->trampoline.stack, kernel = site->stage->needs.stack;
		if (own && !limit)
			TRY(find_stack_limit(batch, &limit));
		if (!own || own + (uint64_t)kernel <= limit)
			continue;
		site->refusal = error_new(ERR_UNSAFE,
					  "cannot probe %s: the probe needs %u bytes of stack, "
					  "the kernel %u, and a launch provides %" PRIu64
					  "; probe the kernel's first instruction without a hook, "
					  "or raise cudaLimitStackSize",
					  site->place, own, kernel, MAX(limit, kernel));
		if (!batch->keep_going)
			return TAKE(site->refusal);
	}
	return NULL;
}

static struct error *add_exits(struct batch *batch)
{
	struct stage *stage = batch->sites->stage;
	const struct linear_listing *linear = &stage->revision.old;
	if (!stage->revision.elf.is_kernel || *batch->sites->code.offsets)
		return not_a_kernel_error();
	if (stage_registers(stage, 0) < STAMP_REGISTERS)
		return error_new(
			ERR_UNSAFE,
			"the kernel's launches provide too few registers for the timer's probes");
	for (size_t i = 1; i < linear->listing.count; i++) {
		if (!shape_is(linear->listing.lines[i].instruction.shape, "EXIT"))
			continue;
		struct probe_site *site = APPEND(batch->sites, batch->site_count);
		*site = (struct probe_site){ xstrdup("an exit"), stage };
		*APPEND(site->code.offsets, site->code.count) = linear_listing_offset(linear, i);
	}
	return NULL;
}

struct error *batch_build(struct batch *batch)
{
	lock_release(batch->lock);
	for (size_t i = 0; i < batch->stage_count; i++)
		TRY(stage_survey(batch->stages[i]));
	if (batch->timed)
		TRY(add_exits(batch));
	autofree const struct script **scripts = NULL;
	size_t count = 0;
	for (struct probe_site *site = batch->sites; site < batch->sites + batch->site_count;
	     site++) {
		TRY(make_probe_site(batch, site));
		if (!site->refusal)
			*APPEND(scripts, count) = &site->trampoline.script;
	}
	TRY(scripts_assemble(scripts, count, batch->progress));
	return check_stack(batch);
}
