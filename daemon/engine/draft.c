#include "engine/draft.h"

#include <inttypes.h>
#include <time.h>

#include "cubin/encode.h"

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
