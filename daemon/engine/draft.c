#include "engine/draft.h"

#include <inttypes.h>
#include <time.h>

#include "cubin/encode.h"
#include "engine/plan.h"
#include "engine/redirects.h"

void draft_free(struct draft *draft)
{
	for (size_t i = 0; i < draft->copy_count; i++) {
		for (size_t a = 0; a < draft->copies[i]->foreign_count; a++)
			bytes_free(&draft->copies[i]->foreign[a].content);
		free(draft->copies[i]->foreign);
		free(draft->copies[i]->resident);
		free(draft->copies[i]->wanted);
		free(draft->copies[i]);
	}
	free(draft->copies);
	free(draft->gated);
	free(draft->switches);
	free(draft->redirected);
}

struct error *draft_function_copy(struct draft *draft, struct function *function,
				  struct function_copy **ret)
{
	for (size_t i = 0; i < draft->copy_count; i++) {
		if (draft->copies[i]->function == function) {
			*ret = draft->copies[i];
			return NULL;
		}
	}
	enum { LARGEST_ASSUMED = 64 << 10, MOST_ASSUMED = 8 };
	struct function_copy copy = { .function = function };
	copy.is_assumed = draft->assumes_known && draft->program->backend->compares_wholes &&
			  function->known && function->elf.size <= LARGEST_ASSUMED &&
			  draft->copy_count < MOST_ASSUMED;
	if (copy.is_assumed)
		copy.resident = xmemdup(function->known, function->elf.size);
	else
		TRY(program_read(draft->program, function, CODE_RESIDENT_FOR_WRITE,
				 &copy.resident));
	copy.wanted = xmemdup(copy.resident, function->elf.size);
	*ret = *APPEND(draft->copies, draft->copy_count) = xmemdup(&copy, sizeof copy);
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
	struct function_copy *copy;
	TRY(check_bounds(at, MAX(bytes->size, expected ? expected->size : 0)));
	TRY(draft_function_copy(draft, at.function, &copy));
	uint8_t *place = copy->wanted + at.offset;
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

struct binding *function_copy_put_jump(struct function_copy *copy, uint64_t offset,
				       uint64_t destination, struct patch *patch)
{
	word_t jump = encode_jump(copy->function->module->arch, destination);
	struct range range = { site_of(copy->function), offset, sizeof jump,
			       xmemdup(copy->wanted + offset, sizeof jump),
			       xmemdup(&jump, sizeof jump) };
	memcpy(copy->wanted + offset, &jump, sizeof jump);
	return patch_take_range(patch, &range);
}

void draft_wait_for_launches(struct draft *draft, const struct binding *binding)
{
	for (size_t i = 0; i < binding->kernel_count; i++) {
		size_t known = 0;
		while (known < draft->gated_count && draft->gated[known] != binding->kernels[i])
			known++;
		if (known == draft->gated_count)
			*APPEND(draft->gated, draft->gated_count) = binding->kernels[i];
	}
}

static struct error *write_code(struct draft *draft, const struct change_options *options,
				struct commit_result *result)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	TRY(plan_make(draft, &plan));
	return plan_commit(&plan, draft, options, result);
}

struct error *draft_commit(struct draft *draft, const struct change_options *options,
			   struct commit_result *result)
{
	if (draft->switch_count)
		return redirects_commit(draft, options, write_code, result);
	return draft->copy_count ? write_code(draft, options, result) : NULL;
}

static struct patch patch_from(const struct plan *plan)
{
	struct patch patch = { .time = time(NULL) };
	for (size_t i = 0; i < plan->write_count; i++) {
		const struct code_write *write = &plan->writes[i];
		const struct function_copy *copy = plan->owners[i];
		struct range range = {
			.site = site_of(copy->function),
			.offset = write->offset,
			.size = write->size,
			.before = xmemdup(write->before, write->size),
			.after = xmemdup(write->after, write->size),
		};
		if (copy->annex && (!i || plan->owners[i - 1] != copy))
			range.annex = (struct annex){ copy->allocation.address,
						      { xmemdup(copy->annex, copy->allocation.size),
							copy->allocation.size } };
		patch_take_range(&patch, &range);
	}
	return patch;
}

static struct error *check_in_use(const struct plan *plan, const struct patch_list *patches)
{
	for (size_t i = 0; i < plan->write_count; i++) {
		const struct code_write *write = &plan->writes[i];
		for (uint64_t at = 0; at < write->size; at += INSTRUCTION_SIZE)
			TRY(patch_list_check_in_use(patches, plan->owners[i]->function,
						    write->offset + at));
	}
	return NULL;
}

struct error *draft_check(const struct draft *draft)
{
	CLEANUP(plan_free) struct plan plan = { 0 };
	TRY(plan_make(draft, &plan));
	return check_in_use(&plan, &draft->program->patches);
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
		return plan_commit(&plan, draft, options, result);

	TRY(check_in_use(&plan, patches));
	CLEANUP(patch_free) struct patch fresh = patch_from(&plan);
	TRY(program_record(program, &fresh));
	struct patch *patch = &patches->items[patches->count - 1];
	struct error *err = plan_commit(&plan, draft, options, result);
	if (!err) {
		program_note_state(program, patch, PATCH_APPLIED);
		*ret = patch;
	} else if (error_exit_status(err->code) != EXIT_STATE_UNKNOWN) {
		program_note_state(program, patch, PATCH_REMOVED);
		patch_list_sweep(patches);
	}
	return err;
}

struct error *commit_half_done(struct error *err)
{
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	return error_prefix(err, "a part of the change is in place, and cudaliv patches tells "
				 "which: ");
}
