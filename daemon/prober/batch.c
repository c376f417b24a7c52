#include "prober/batch.h"

#include <inttypes.h>

#include "prober/stamps.h"

void batch_free(struct batch *batch)
{
	for (struct berth *berth = batch->berths; berth < batch->berths + batch->berth_count;
	     berth++) {
		free(berth->place);
		free(berth->code.offsets);
		free(berth->refusal);
		trampoline_free(&berth->trampoline);
		words_free(&berth->listing);
	}
	for (size_t i = 0; i < batch->stage_count; i++) {
		stage_free(batch->stages[i]);
		free(batch->stages[i]);
	}
	free(batch->berths);
	free(batch->stages);
	recipe_free(&batch->recipe);
	words_free(&batch->warnings);
}

static struct error *add_berths(struct batch *batch, const char *place)
{
	CLEANUP(line_codes_free) struct line_codes codes = { 0 };
	if (is_source_line(place))
		TRY(line_codes_find(batch->program, place, &codes));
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
	struct location at = { catalog_at(&batch->program->catalog, berth->code.function) };
	if (!berth->code.count) {
		TRY(location_find(&batch->program->catalog, berth->place, &at));
		*APPEND(berth->code.offsets, berth->code.count) = at.offset;
	} else if (!at.function ||
		   at.function->elf.size <= berth->code.offsets[berth->code.count - 1]) {
		return error_new(ERR_MODULE_GONE,
				 "the module with %s has just been unloaded; try again",
				 berth->place);
	}
	for (size_t i = 0; i < batch->stage_count; i++)
		if (batch->stages[i]->function == at.function)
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
	return stage_open(batch->program, at.function, berth->stage);
}

static struct error *open_berths(struct batch *batch)
{
	TRY(program_begin(batch->program));
	for (size_t i = 0; i < batch->berth_count; i++)
		TRY(open_berth(batch, &batch->berths[i]));
	return NULL;
}

/* Leaves the offset at which the probe would lie. */
static struct error *judge(const struct batch *batch, const struct berth *berth,
			   const struct hook *hook, uint64_t *offset, struct footing *footing)
{
	const struct stage *stage = berth->stage;
	TRY(patch_list_check_in_use(&batch->program->patches, stage->function, *offset));
	TRY(stage_judge(stage, &batch->recipe, hook->registers, *offset, footing));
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
	autofree char *name = bare_name(function_demangled(function));
	autofree char *advice = NULL;
	uint64_t start = berth->offset - berth->offset % INSTRUCTION_SIZE;
	struct footing footing;
	for (uint64_t step = 0; !advice && step / 2 <= FARTHEST; step += INSTRUCTION_SIZE) {
		uint64_t away = (step / INSTRUCTION_SIZE + 1) / 2 * INSTRUCTION_SIZE;
		uint64_t offset = step / INSTRUCTION_SIZE % 2 ? start + away : start - away;
		if (offset >= function->elf.size)
			continue;
		autofree struct error *err = judge(batch, berth, hook, &offset, &footing);
		if (!err)
			advice = xasprintf("the nearest place that can be probed is %s+0x%" PRIx64,
					   name, offset);
	}
	return error_new(owned->code, "cannot probe %s+0x%" PRIx64 ": %s; %s", name, berth->offset,
			 owned->message,
			 advice ? advice : "no place near it can be probed like that");
}

static struct error *make_berth(struct batch *batch, struct berth *berth)
{
	struct hook hook = { 0 };
	struct footing footing;
	autofree char *others =
		is_source_line(berth->place) ? line_code_narrow(&berth->code, berth->stage) : NULL;
	if (batch->hook)
		TRY(hook_compile(batch->build, batch->hook, berth->stage, &batch->recipe, &hook));
	berth->offset = *berth->code.offsets;
	berth->refusal = judge(batch, berth, &hook, &berth->offset, &footing);
	for (size_t i = 1; berth->refusal && i < berth->code.count; i++) {
		autofree struct error *err =
			judge(batch, berth, &hook, &berth->code.offsets[i], &footing);
		if (!err) {
			free(TAKE(berth->refusal));
			berth->offset = berth->code.offsets[i];
		}
	}
	if (berth->refusal) {
		berth->refusal = refuse(batch, berth, &hook, berth->refusal);
		return batch->keep_going ? NULL : TAKE(berth->refusal);
	}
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
	struct driver *driver = batch->program->driver;
	*ret = DEFAULT_STACK;
	if (!driver->ops->stack)
		return NULL;
	struct error *err = program_begin(batch->program);
	if (!err)
		err = driver->ops->stack(driver, batch->stages[0]->revision.site.device, ret);
	program_end(batch->program);
	if (err || *ret)
		return err;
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
	if (!stage->revision.elf.is_kernel || *batch->berths->code.offsets ||
	    is_source_line(batch->berths->place))
		return error_new(ERR_INVALID_PARAMS,
				 "only a whole kernel has launches; name one, with no offset");
	if (stage->registers < STAMP_REGISTERS)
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

struct error *batch_prepare(struct batch *batch, const struct words *places)
{
	for (size_t i = 0; i < places->count; i++)
		TRY(add_berths(batch, places->items[i]));
	struct error *err = open_berths(batch);
	program_end(batch->program);
	TRY(err);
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
