#include "prober/batch.h"

#include <inttypes.h>

#include "prober/line_sites.h"
#include "prober/stamps.h"

void batch_reset(struct batch *batch)
{
	for (struct berth *berth = batch->berths; berth < batch->berths + batch->berth_count;
	     berth++) {
		free(berth->place);
		free(berth->code.offsets);
		free(berth->instruction);
		free(berth->refusal);
		trampoline_free(&berth->trampoline);
		words_free(&berth->listing);
	}
	for (size_t i = 0; i < batch->stage_count; i++) {
		stage_free(batch->stages[i]);
		free(batch->stages[i]);
	}
	free(TAKE(batch->berths));
	free(TAKE(batch->stages));
	batch->berth_count = batch->stage_count = 0;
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

static struct error *add_berths(struct batch *batch, const char *place)
{
	CLEANUP(line_codes_free) struct line_codes codes = { 0 };
	if (is_source_line(place) && batch->timed)
		return not_a_kernel_error();
	if (is_source_line(place))
		TRY(line_codes_find(batch->lock, place, &codes));
	else
		APPEND(codes.items, codes.count)->count = 0;
	for (size_t i = 0; i < codes.count; i++) {
		*APPEND(batch->berths, batch->berth_count) =
			(struct berth){ xstrdup(place), .code = codes.items[i] };
		codes.items[i].offsets = NULL;
	}
	return NULL;
}

static struct error *open_berth(struct batch *batch, struct berth *berth)
{
	struct location at = { catalog_at(&batch->lock->program->catalog, berth->code.function) };
	if (!berth->code.count) {
		TRY(location_find(&batch->lock->program->catalog, berth->place, &at));
		if (batch->timed && !batch->beneath)
			at.function = catalog_follow(&batch->lock->program->catalog, at.function);
		*APPEND(berth->code.offsets, berth->code.count) = at.offset;
	} else if (!at.function ||
		   at.function->elf.size <= berth->code.offsets[berth->code.count - 1]) {
		return error_new(ERR_MODULE_GONE,
				 "the module with %s has just been unloaded; try again",
				 berth->place);
	}
	for (size_t i = 0; i < batch->stage_count; i++)
		if (batch->stages[i]->revision.site.address == at.function->elf.address)
			berth->stage = batch->stages[i];
	if (berth->stage)
		return NULL;
	if (batch->stage_count &&
	    at.function->module->info.device != batch->stages[0]->revision.site.device)
		return error_new(ERR_AMBIGUOUS,
				 "the places lie on several GPUs; probe one GPU at a time, by the "
				 "addresses that cudaliv kernels lists");
	berth->stage = *APPEND(batch->stages, batch->stage_count) =
		xcalloc(1, sizeof *berth->stage);
	return stage_open(&batch->snapshot, at.function, berth->stage);
}

struct error *batch_resolve(struct batch *batch, const struct words *places)
{
	for (size_t i = 0; i < places->count; i++)
		TRY(add_berths(batch, places->items[i]));
	TRY(lock_begin(batch->lock));
	batch->snapshot.lock = batch->lock;
	for (size_t i = 0; i < batch->berth_count; i++)
		TRY(open_berth(batch, &batch->berths[i]));
	snapshot_add_patches(&batch->snapshot);
	struct patch *ignored = patch_list_find(&batch->snapshot.patches, batch->beneath);
	if (ignored)
		patch_first_range(ignored)->gone = true;
	for (size_t i = 0; batch->hook && i < batch->stage_count; i++)
		TRY(stage_open_home(&batch->snapshot, batch->stages[i]));
	return NULL;
}

/* Leaves the offset at which the probe would lie. */
static struct error *judge(const struct batch *batch, const struct berth *berth,
			   const struct hook *hook, uint64_t *offset, bool after,
			   struct footing *footing)
{
	const struct stage *stage = berth->stage;
	TRY(patch_list_check_in_use(&batch->snapshot.patches, stage->function, *offset));
	TRY(stage_judge(stage, &batch->recipe, hook->registers, *offset, after, footing));
	*offset = outline_offset(&stage->revision.old, footing->line);
	for (const struct berth *other = batch->berths; other < berth; other++)
		if (!other->refusal && other->stage == stage && other->offset == *offset)
			return error_new(ERR_OVERLAP, "%s has that instruction already",
					 other->place);
	return NULL;
}

static struct error *refuse(const struct batch *batch, const struct berth *berth,
			    const struct hook *hook, struct error *reason)
{
	enum { FARTHEST = 512 * INSTRUCTION_SIZE };
	autofree struct error *owned = reason;
	struct function *function = berth->stage->function;
	/* The program may have a kernel of its own with the name of a redirect's. */
	const struct patch *redirect = patch_list_redirecting(&batch->snapshot.patches, function);
	autofree char *whole =
		demangle(redirect && function->elf.is_kernel ? redirect->replacement->name
							     : function->elf.name);
	autofree char *name = bare_name(whole);
	autofree char *advice = NULL;
	uint64_t start = berth->offset - berth->offset % INSTRUCTION_SIZE;
	struct footing footing;
	for (uint64_t step = 0; !advice && step / 2 <= FARTHEST; step += INSTRUCTION_SIZE) {
		uint64_t away = (step / INSTRUCTION_SIZE + 1) / 2 * INSTRUCTION_SIZE;
		uint64_t offset = step / INSTRUCTION_SIZE % 2 ? start + away : start - away;
		if (offset >= function->elf.size)
			continue;
		autofree struct error *err = judge(batch, berth, hook, &offset, false, &footing);
		if (!err)
			advice = xasprintf("the nearest place that can be probed is %s+0x%" PRIx64,
					   name, offset);
	}
	return error_new(owned->code, "cannot probe %s+0x%" PRIx64 ": %s; %s", name, berth->offset,
			 owned->message,
			 advice ? advice : "no place near it can be probed like that");
}

/* Takes the first offset that can be probed. Otherwise gives the reason against the first. */
static struct error *choose_offset(struct batch *batch, struct berth *berth,
				   const struct hook *hook, struct footing *footing)
{
	const struct listing *listing = &berth->stage->revision.old.listing;
	autofree struct error *first = NULL;
	for (size_t i = 0; i < berth->code.count; i++) {
		uint64_t offset = berth->code.offsets[i];
		bool after =
			is_source_line(berth->place) && line_site_is_after(berth->stage, offset);
		autofree struct error *err = judge(batch, berth, hook, &offset, after, footing);
		if (err && !first) {
			berth->offset = offset;
			first = TAKE(err);
		} else if (!err) {
			if (first)
				words_add(&batch->warnings,
					  "the values of %s show best at +0x%" PRIx64
					  ", which cannot be probed (%s), so the probe sees "
					  "another step of the line",
					  berth->place, berth->offset, first->message);
			berth->offset = offset;
			berth->after = footing->after;
			berth->instruction = listing_text(listing, &listing->lines[footing->line]);
			return NULL;
		}
	}
	return TAKE(first);
}

/* A line in a short `if` often becomes an instruction with a guard, which every thread passes. */
static void warn_of_guard(struct batch *batch, const struct berth *berth)
{
	const char *guard = berth->instruction + 1;
	int length = (int)strcspn(guard, " ");
	if (*berth->instruction == '@' && !batch->condition && !memchr(guard, 'U', (size_t)length))
		words_add(&batch->warnings,
			  "the probe for %s also sees the threads that skip '%s'; add --if '%.*s' "
			  "to leave them out",
			  berth->place, berth->instruction, length, guard);
}

static struct error *make_berth(struct batch *batch, struct berth *berth)
{
	struct hook hook = { 0 };
	struct footing footing;
	bool is_line = is_source_line(berth->place);
	autofree char *others = NULL;
	if (is_line)
		TRY(line_sites_rank(&berth->code, berth->stage, &others));
	if (batch->hook)
		TRY(hook_compile(batch->build, batch->hook, berth->stage,
				 stage_registers(berth->stage, *berth->code.offsets),
				 &batch->recipe, &hook));
	berth->refusal = choose_offset(batch, berth, &hook, &footing);
	if (berth->refusal) {
		berth->refusal = refuse(batch, berth, &hook, berth->refusal);
		return batch->keep_going ? NULL : TAKE(berth->refusal);
	}
	if (is_line)
		warn_of_guard(batch, berth);
	if (others)
		words_add(&batch->warnings,
			  "%s also has code at %s of %s, which the probe does not see",
			  berth->place, others, function_demangled(berth->stage->function));
	if (batch->timed) {
		trampoline_make_stamp(berth->stage, &footing, &berth->trampoline);
		return NULL;
	}
	return trampoline_make(berth->stage, &footing, &batch->recipe, batch->hook ? &hook : NULL,
			       &batch->warnings, &berth->trampoline);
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
	for (struct berth *berth = batch->berths; berth < batch->berths + batch->berth_count;
	     berth++) {
		uint32_t own = berth->trampoline.stack, kernel = berth->stage->needs.stack;
		if (own && !limit)
			TRY(find_stack_limit(batch, &limit));
		if (!own || own + (uint64_t)kernel <= limit)
			continue;
		berth->refusal = error_new(ERR_UNSAFE,
					   "cannot probe %s: the probe needs %u bytes of stack, "
					   "the kernel %u, and a launch provides %" PRIu64
					   "; probe the kernel's first instruction without a hook, "
					   "or raise cudaLimitStackSize",
					   berth->place, own, kernel, MAX(limit, kernel));
		if (!batch->keep_going)
			return TAKE(berth->refusal);
	}
	return NULL;
}

static struct error *add_exits(struct batch *batch)
{
	struct stage *stage = batch->berths->stage;
	const struct outline *outline = &stage->revision.old;
	if (!stage->revision.elf.is_kernel || *batch->berths->code.offsets)
		return not_a_kernel_error();
	if (stage_registers(stage, 0) < STAMP_REGISTERS)
		return error_new(ERR_UNSAFE,
				 "the kernel's launches provide too few registers for them");
	for (size_t i = 1; i < outline->listing.count; i++) {
		if (!shape_is(outline->listing.lines[i].instruction.shape, "EXIT"))
			continue;
		struct berth *berth = APPEND(batch->berths, batch->berth_count);
		*berth = (struct berth){ xstrdup("an exit"), stage };
		*APPEND(berth->code.offsets, berth->code.count) = outline_offset(outline, i);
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
	for (struct berth *berth = batch->berths; berth < batch->berths + batch->berth_count;
	     berth++) {
		TRY(make_berth(batch, berth));
		if (!berth->refusal)
			*APPEND(scripts, count) = &berth->trampoline.script;
	}
	TRY(scripts_assemble(scripts, count, batch->progress));
	return check_stack(batch);
}
