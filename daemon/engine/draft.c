#include "engine/draft.h"

#include <inttypes.h>
#include <time.h>

void draft_free(struct draft *draft)
{
	for (size_t i = 0; i < draft->sheet_count; i++) {
		free(draft->sheets[i]->resident);
		free(draft->sheets[i]->wanted);
		free(draft->sheets[i]);
	}
	free(draft->sheets);
}

struct error *draft_sheet(struct draft *draft, struct function *function, struct sheet **ret)
{
	for (size_t i = 0; i < draft->sheet_count; i++) {
		if (draft->sheets[i]->function == function) {
			*ret = draft->sheets[i];
			return NULL;
		}
	}
	struct sheet sheet = { .function = function };
	TRY(program_read(draft->program, function, CODE_RESIDENT_FOR_WRITE, &sheet.resident));
	sheet.wanted = xmemdup(sheet.resident, function->elf.size);
	*ret = *APPEND(draft->sheets, draft->sheet_count) = xmemdup(&sheet, sizeof sheet);
	return NULL;
}

static struct error *check_bounds(struct location at, size_t size)
{
	uint64_t end = at.function->elf.size;
	if (at.offset <= end && size <= end - at.offset)
		return NULL;
	return error_new(ERR_OUT_OF_RANGE,
			 "%zu bytes at %#" PRIx64 " reach beyond the end of %s, at %#" PRIx64
			 "; give fewer, or a lower offset",
			 size, at.offset, function_demangled(at.function), end);
}

struct error *draft_put(struct draft *draft, struct location at, const struct bytes *bytes,
			const struct bytes *expected)
{
	enum { SHOWN = 64 };
	struct sheet *sheet;
	TRY(check_bounds(at, MAX(bytes->size, expected ? expected->size : 0)));
	TRY(draft_sheet(draft, at.function, &sheet));
	uint8_t *place = sheet->wanted + at.offset;
	if (expected && memcmp(place, expected->data, expected->size) != 0) {
		autofree char *found = hex_format(place, MIN(expected->size, SHOWN));
		autofree char *hoped = hex_format(expected->data, MIN(expected->size, SHOWN));
		return error_new(ERR_MISMATCH,
				 "%s+%#" PRIx64 " holds %s, not the expected %s, so nothing was "
				 "written; cudaliv diff shows what has changed",
				 function_demangled(at.function), at.offset, found, hoped);
	}
	memcpy(place, bytes->data, bytes->size);
	return NULL;
}

struct plan {
	struct code_write *writes;
	const struct sheet **owners; /* of each write */
	size_t write_count, owner_count;
	struct span *keep_out;
	size_t keep_out_count;
	struct arena_write *arena_writes;
	size_t arena_write_count;
	uint64_t instructions;
};

static void plan_free(struct plan *plan)
{
	free(plan->writes);
	free(plan->owners);
	free(plan->keep_out);
	free(plan->arena_writes);
}

static bool contains_call(const uint8_t *code, uint64_t start, uint64_t end)
{
	/* The low nine bits are 0x143 in an absolute call and 0x144 in a relative one. */
	for (uint64_t at = start; at < end; at += INSTRUCTION_SIZE)
		if ((code[at] == 0x43 || code[at] == 0x44) && code[at + 1] & 1)
			return true;
	return false;
}

/* Keeps out of the annexes that may be entered between two offsets. True if any of them calls. */
static bool keep_out_of_annexes(struct plan *plan, const struct patch_list *patches,
				const struct function *function, uint64_t first, uint64_t end)
{
	bool calls = false;
	for (size_t i = 0; i < patches->count; i++) {
		const struct annex *annex = NULL;
		bool between = false;
		for (size_t r = 0; r < patches->items[i].range_count; r++) {
			const struct range *range = &patches->items[i].ranges[r];
			if (!range_is_in(range, function))
				continue;
			between |= range->offset < end && first < range->offset + range->size;
			if (range->annex.content.size)
				annex = &range->annex;
		}
		if (!annex || !between)
			continue;
		*APPEND(plan->keep_out, plan->keep_out_count) =
			(struct span){ annex->address, annex->address + annex->content.size };
		calls |= contains_call(annex->content.data, 0,
				       annex->content.size / INSTRUCTION_SIZE * INSTRUCTION_SIZE);
	}
	return calls;
}

/*
 * A thread on the first changed instruction has run none of them, and one past the last has run
 * all. A thread in a called function or an annex may be between the two as well.
 */
static void keep_out_of(struct plan *plan, const struct patch_list *patches,
			const struct sheet *sheet, uint64_t first, uint64_t end)
{
	const struct function *function = sheet->function;
	uint64_t base = function->elf.address;
	if (end - first <= INSTRUCTION_SIZE)
		return;
	*APPEND(plan->keep_out, plan->keep_out_count) =
		(struct span){ base + first + INSTRUCTION_SIZE, base + end };
	if (!keep_out_of_annexes(plan, patches, function, first, end) &&
	    !contains_call(sheet->resident, first, end - INSTRUCTION_SIZE))
		return;
	*APPEND(plan->keep_out, plan->keep_out_count) =
		(struct span){ base + function->elf.callee_offset, base + function->elf.size };
	for (size_t i = 0; i < function->module->function_count; i++) {
		const struct function *callee = &function->module->functions[i];
		if (callee->loaded && !callee->elf.is_kernel)
			*APPEND(plan->keep_out, plan->keep_out_count) =
				(struct span){ callee->elf.address,
					       callee->elf.address + callee->elf.size };
	}
}

static struct error *plan_sheet(struct plan *plan, const struct sheet *sheet,
				const struct program *program)
{
	struct code_unit unit = function_unit(sheet->function);
	uint64_t first = 0, end = 0;
	for (uint64_t at = 0; at < unit.size; at += INSTRUCTION_SIZE) {
		if (!memcmp(sheet->resident + at, sheet->wanted + at, INSTRUCTION_SIZE))
			continue;
		if (at >= unit.size - program->driver->reserved_tail)
			return error_new(
				ERR_OUT_OF_RANGE,
				"the last instruction of %s, at %#" PRIx64
				", is padding that the debugger overwrites; leave it as it is",
				function_demangled(sheet->function), at);
		if (!end)
			first = at;
		if (!end || end != at) {
			*APPEND(plan->writes, plan->write_count) =
				(struct code_write){ unit, at, 0, sheet->resident + at,
						     sheet->wanted + at };
			*APPEND(plan->owners, plan->owner_count) = sheet;
		}
		plan->writes[plan->write_count - 1].size += INSTRUCTION_SIZE;
		plan->instructions++;
		end = at + INSTRUCTION_SIZE;
	}
	keep_out_of(plan, &program->patches, sheet, first, end);
	if (sheet->annex && end)
		*APPEND(plan->arena_writes, plan->arena_write_count) =
			(struct arena_write){ sheet->room.arena, sheet->room.address,
					      sheet->room.size, sheet->annex };
	return NULL;
}

static struct error *plan_make(const struct draft *draft, struct plan *plan)
{
	for (size_t i = 0; i < draft->sheet_count; i++)
		TRY(plan_sheet(plan, draft->sheets[i], draft->program));
	return NULL;
}

static struct error *plan_commit(struct plan *plan, struct driver *driver,
				 const struct change_options *options, struct commit_result *result)
{
	if (options->now)
		plan->keep_out_count = 0;
	/* Whatever the options say: a warp may still be in what a reverted patch has left there. */
	for (size_t i = 0; i < plan->arena_write_count; i++) {
		const struct arena_write *write = &plan->arena_writes[i];
		*APPEND(plan->keep_out, plan->keep_out_count) =
			(struct span){ write->address, write->address + write->size };
	}
	struct commit commit = {
		.writes = plan->writes,
		.write_count = plan->write_count,
		.keep_out = plan->keep_out,
		.keep_out_count = plan->keep_out_count,
		.timeout_ms = options->timeout_ms,
		.unsuspended = options->no_flush && !plan->arena_write_count &&
			       (options->now || plan->instructions <= 1),
		.arena_writes = plan->arena_writes,
		.arena_write_count = plan->arena_write_count,
	};
	return driver->ops->commit(driver, &commit, result);
}

struct error *draft_commit(struct draft *draft, const struct change_options *options,
			   struct commit_result *result)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	TRY(plan_make(draft, &plan));
	return plan_commit(&plan, draft->program->driver, options, result);
}

static struct patch patch_from(const struct plan *plan, uint32_t id)
{
	struct patch patch = { .id = id, .state = PATCH_APPLYING, .time = time(NULL) };
	for (size_t i = 0; i < plan->write_count; i++) {
		const struct code_write *write = &plan->writes[i];
		const struct sheet *sheet = plan->owners[i];
		struct range *range = APPEND(patch.ranges, patch.range_count);
		*range = (struct range){
			.site = site_of(sheet->function),
			.offset = write->offset,
			.size = write->size,
			.before = xmemdup(write->before, write->size),
			.after = xmemdup(write->after, write->size),
		};
		if (sheet->annex && (!i || plan->owners[i - 1] != sheet))
			range->annex = (struct annex){ sheet->room.address,
						       { xmemdup(sheet->annex, sheet->room.size),
							 sheet->room.size } };
	}
	return patch;
}

struct error *draft_apply(struct draft *draft, const struct change_options *options,
			  const struct patch **ret, struct commit_result *result)
{
	struct program *program = draft->program;
	struct patch_list *patches = &program->patches;
	CLEANUP(plan_free) struct plan plan = { 0 };
	*ret = NULL;
	TRY(plan_make(draft, &plan));
	/* Even with nothing to write there is a commit, since an earlier write may be unflushed. */
	if (!plan.write_count)
		return plan_commit(&plan, program->driver, options, result);

	struct patch fresh = patch_from(&plan, patches->last_id + 1);
	struct error *err = journal_add(program->journal, &fresh);
	if (err) {
		patch_free(&fresh);
		return err;
	}
	struct patch *patch = APPEND(patches->items, patches->count);
	*patch = fresh;
	patches->last_id = patch->id;
	err = plan_commit(&plan, program->driver, options, result);
	if (!err) {
		program_note_state(program, patch, PATCH_APPLIED);
		*ret = patch;
	} else if (error_exit_status(err->code) != EXIT_STATE_UNKNOWN) {
		program_note_state(program, patch, PATCH_REMOVED);
		patch_list_sweep(patches);
	}
	return err;
}
