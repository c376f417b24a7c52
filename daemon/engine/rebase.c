#include "engine/rebase.h"

#include <inttypes.h>

#include "cubin/encode.h"
#include "cubin/relocation.h"

/* A relocated instruction, as the entry has it. */
struct relocated {
	word_t word; /* the first member, by which these are sorted */
	uint64_t offset;
	const struct relocation *relocation;
};

struct rebase {
	const struct function_copy *copy;
	struct patchset_entry *entry;
	struct object object;
	const uint8_t *compiled;	       /* the function's code in the object */
	const struct relocation **relocations; /* by instruction */
	/* The relocated instructions that the entry deletes or gives other operands. */
	struct relocated *vacated;
	size_t vacated_count;
};

static void rebase_free(struct rebase *rebase)
{
	object_free(&rebase->object);
	free(rebase->relocations);
	free(rebase->vacated);
}

/* Orders words without regard to their control fields. */
static int compare_words(const void *one, const void *other)
{
	word_t a = word_load(one) & ~CONTROL_MASK, b = word_load(other) & ~CONTROL_MASK;
	return (a > b) - (a < b);
}

static struct error *refuse(const struct rebase *rebase, const struct relocated *old,
			    const char *deed)
{
	autofree char *name = relocation_text(&rebase->object, old->relocation);
	return error_new(ERR_UNSAFE,
			 "the loader puts an address (%s) into the instruction at %s+%#" PRIx64
			 ", and the patch %s, so nothing was written; make that change in this "
			 "target itself",
			 name ? name : "unnamed", function_demangled(rebase->copy->function),
			 old->offset, deed);
}

static void fill(const struct rebase *rebase, const struct relocated *old, uint8_t *place)
{
	word_t field = relocation_field(old->relocation);
	word_t word = (word_load(place) & ~field) |
		      (word_load(rebase->copy->wanted + old->offset) & field);
	memcpy(place, &word, sizeof word);
}

/* Where a branch at that offset leads, counted like the offset; UINT64_MAX for other words. */
static uint64_t branch_target(const struct rebase *rebase, uint64_t offset, word_t word)
{
	uint64_t distance = (uint64_t)word_target(rebase->copy->function->module->arch, word);
	return word_opcode(word) == OPCODE_BRANCH ? offset + sizeof word + distance : UINT64_MAX;
}

/*
 * Finds the relocated instruction `old` among the inserted lines to which `branch` leads. Returns
 * NULL unless it is there exactly once.
 */
static uint8_t *find_displaced(const struct rebase *rebase, const struct relocated *old,
			       word_t branch)
{
	uint64_t start = branch_target(rebase, old->offset, branch);
	uint8_t *found = NULL;
	size_t copies = 0;
	for (size_t i = 0; !copies && i < rebase->entry->annex_count; i++) {
		const struct annex *annex = &rebase->entry->annexes[i];
		for (uint64_t at = start - annex->address;
		     at < annex->content.size && annex->content.size - at >= sizeof branch;
		     at += sizeof branch) {
			uint8_t *place = annex->content.data + at;
			if (!compare_words(place, &old->word)) {
				found = place;
				copies++;
			}
			if (word_get(word_load(place), GUARD_AT, 4) == GUARD_ALWAYS &&
			    branch_target(rebase, annex->address + at, word_load(place)) ==
				    old->offset + sizeof branch)
				break;
		}
	}
	return copies == 1 ? found : NULL;
}

static bool is_form_of_fence(word_t compiled, word_t word)
{
	return word_opcode(compiled) == OPCODE_MEMBAR &&
	       (word == compiled || word_is_rewritten_fence(compiled, word));
}

/* A fence that the driver has rewritten in one of the two targets can only be deleted. */
static struct error *rebase_fence(const struct rebase *rebase, uint64_t offset, uint8_t *before,
				  const uint8_t *after)
{
	word_t compiled = word_load(rebase->compiled + offset),
	       here = word_load(rebase->copy->wanted + offset);
	if (word_load(before) == here || !is_form_of_fence(compiled, word_load(before)) ||
	    !is_form_of_fence(compiled, here))
		return NULL;
	if (word_opcode(word_load(after)) != NOP_OPCODE)
		return error_new(
			ERR_UNSAFE,
			"the driver rewrites the fence at %s+%#" PRIx64
			" as it loads it, and the patch changes or moves that fence, so nothing "
			"was written; make that change in this target itself",
			function_demangled(rebase->copy->function), offset);
	memcpy(before, &here, sizeof here);
	return NULL;
}

static struct error *rebase_word(struct rebase *rebase, uint64_t offset, uint8_t *before,
				 uint8_t *after)
{
	struct relocated old = { word_load(before), offset,
				 rebase->relocations[offset / sizeof(word_t)] };
	word_t here = word_load(rebase->copy->wanted + offset), wanted = word_load(after);
	if (!old.relocation)
		return rebase_fence(rebase, offset, before, after);
	if (word_opcode(here) != word_opcode(old.word) ||
	    relocation_agrees(old.relocation, old.word, here))
		return NULL;
	uint8_t *kept = relocation_agrees(old.relocation, old.word, wanted)
				? after
				: find_displaced(rebase, &old, wanted);
	if (!kept && word_opcode(wanted) != NOP_OPCODE)
		return refuse(rebase, &old, "has another instruction or another address there");
	if (!kept || compare_words(kept, before))
		*APPEND(rebase->vacated, rebase->vacated_count) = old;
	if (kept)
		fill(rebase, &old, kept);
	fill(rebase, &old, before);
	return NULL;
}

/*
 * Fails if `code` has a copy of a vacated instruction, unless `before`, which may be NULL, has the
 * same word at that place.
 */
static struct error *check_new_words(const struct rebase *rebase, const uint8_t *before,
				     const struct bytes *code)
{
	for (size_t at = 0; at + sizeof(word_t) <= code->size; at += sizeof(word_t)) {
		const struct relocated *old =
			bsearch(code->data + at, rebase->vacated, rebase->vacated_count,
				sizeof *old, compare_words);
		if (old && (!before || compare_words(before + at, code->data + at)))
			return refuse(rebase, old, "moves that instruction");
	}
	return NULL;
}

/* `original` has the entry's changes as they were before they were rebased. */
static struct error *check_none_moved(struct rebase *rebase, const struct patchset_entry *original)
{
	if (!rebase->vacated_count)
		return NULL;
	qsort(rebase->vacated, rebase->vacated_count, sizeof *rebase->vacated, compare_words);
	for (size_t i = 0; i < original->change_count; i++)
		TRY(check_new_words(rebase, original->changes[i].before.data,
				    &original->changes[i].after));
	for (size_t i = 0; i < rebase->entry->annex_count; i++)
		TRY(check_new_words(rebase, NULL, &rebase->entry->annexes[i].content));
	return NULL;
}

static bool is_within(const struct change *change, uint64_t size)
{
	return change->offset <= size && change->before.size <= size - change->offset;
}

static bool fits_as_it_is(const struct patchset_entry *entry, const uint8_t *code)
{
	for (const struct change *change = entry->changes;
	     change < entry->changes + entry->change_count; change++)
		if (is_within(change, entry->size) && change->before.size &&
		    memcmp(code + change->offset, change->before.data, change->before.size) != 0)
			return false;
	return true;
}

static struct error *rebase_change(struct rebase *rebase, const struct change *change)
{
	for (size_t at = -change->offset % sizeof(word_t);
	     is_within(change, rebase->entry->size) && at + sizeof(word_t) <= change->before.size;
	     at += sizeof(word_t))
		TRY(rebase_word(rebase, change->offset + at, change->before.data + at,
				change->after.data + at));
	return NULL;
}

struct error *rebase_entry(struct program *program, const struct function_copy *copy,
			   const struct patchset_entry *entry, struct patchset_entry *ret)
{
	CLEANUP(rebase_free) struct rebase rebase = { copy, ret };
	struct bytes image;
	*ret = patchset_entry_copy(entry);
	if (fits_as_it_is(entry, copy->wanted))
		return NULL;
	TRY(program_copy_image(program, copy->function->module, &image));
	TRY(object_open(&image, &rebase.object));
	const struct cubin_function *compiled =
		cubin_find(&rebase.object.cubin, copy->function->elf.name);
	if (!compiled || compiled->size != entry->size)
		return NULL;
	rebase.compiled = rebase.object.image.data + compiled->file_offset;
	rebase.relocations = relocations_by_instruction(&rebase.object, compiled);
	for (size_t i = 0; i < ret->change_count; i++)
		TRY(rebase_change(&rebase, &ret->changes[i]));
	return check_none_moved(&rebase, entry);
}
