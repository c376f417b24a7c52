#include "editor/flatten.h"

#include "editor/aim.h"
#include "engine/cubin_edit.h"
#include "engine/encode.h"

enum { FUNCTION_ALIGNMENT = 128 };

/* Unchanged lines go back to how they were compiled, without this process's addresses. */
static struct error *take_addresses_out(struct revision *revision, const struct bytes *image,
					struct destination *destinations)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(cubin_parse(image, &cubin));
	const struct cubin_function *compiled = cubin_find(&cubin, revision->elf.name);
	if (!compiled || compiled->size != revision->loaded.size)
		return error_new(ERR_DRIVER,
				 "the driver's two images of %s differ; please report this",
				 revision->elf.name);
	for (size_t slot = 0; slot < revision->old.seating.slot_count; slot++) {
		size_t own = seating_own(&revision->old.seating, slot), at = slot * sizeof(word_t);
		struct line *line = own == NOWHERE ? NULL : &revision->old.listing.lines[own];
		word_t loaded = word_load(revision->loaded.data + at);
		destinations[slot].changed = !line || (line->word ^ loaded) & ~CONTROL_MASK;
		if (!destinations[slot].changed)
			line->word ^= loaded ^ word_load(image->data + compiled->file_offset + at);
	}
	return NULL;
}

/* Compilers put the offset of the slot after a call into a register, shortly before it. */
static size_t find_return_address(const struct outline *outline, size_t call)
{
	for (size_t i = call;
	     i-- && !shape_is(outline->listing.lines[i].instruction.shape, "CALL");) {
		const struct line *line = &outline->listing.lines[i];
		const char *shape = line->instruction.shape;
		if (strstr(shape, "MOV") && shape[strlen(shape) - 1] == '#' &&
		    word_get(line->word, IMMEDIATE_AT, 32) ==
			    outline_offset(outline, call) + sizeof(word_t))
			return i;
	}
	return NOWHERE;
}

/* Gives what keeps the code from shifting, or NULL. */
static const char *correct_returns(const struct revision *revision, word_t *words)
{
	const struct outline *outline = &revision->old;
	int64_t callees = seating_position(&outline->seating, (int64_t)revision->elf.callee_offset);
	for (size_t i = 0; i < outline->listing.count; i++) {
		const struct line *line = &outline->listing.lines[i];
		if (is_rooted(&line->instruction))
			return "it has a jump table, or reads its own address";
		if (!shape_is(line->instruction.shape, "CALL") || !line->target)
			continue;
		if (counts_from_start(&line->instruction))
			return "it calls through a pointer";
		size_t setter = find_return_address(outline, i);
		/* A call that stays within the kernel's own body is a mere jump. */
		if (setter == NOWHERE && line->target->integer >= callees)
			return "the return address of one of its calls was not found";
		if (setter != NOWHERE)
			words[setter] =
				word_set(words[setter], IMMEDIATE_AT, 32, (i + 1) * sizeof(word_t));
	}
	return NULL;
}

static void lay_in_line(const struct seating *seating, struct destination *destinations)
{
	for (size_t slot = 0; slot < seating->slot_count; slot++) {
		size_t first = seating_first(seating, slot), own = seating_own(seating, slot);
		destinations[slot].entry = (uint32_t)(first * sizeof(word_t));
		destinations[slot].own =
			(uint32_t)((own == NOWHERE ? first : own) * sizeof(word_t));
	}
}

static struct error *lay_with_detours(const struct revision *revision, struct bytes *code,
				      struct destination *destinations)
{
	CLEANUP(layout_free) struct layout layout = { 0 };
	const struct seating *seating = &revision->old.seating;
	size_t size = revision->resident.size, end = size;
	TRY(layout_make(NULL, &revision->old, revision->resident.data, size, &layout));
	for (size_t slot = 0; slot < seating->slot_count; slot++) {
		size_t first = seating_first(seating, slot),
		       lines = seating_first(seating, slot + 1) - first;
		destinations[slot].entry = destinations[slot].own =
			(uint32_t)(slot * sizeof(word_t));
		if (lines > 1) {
			destinations[slot].own =
				(uint32_t)(end +
					   (seating_own(seating, slot) - first) * sizeof(word_t));
			end += (lines + 1) * sizeof(word_t);
		}
	}
	*code = (struct bytes){ xrealloc(code->data, end), end };
	memcpy(code->data, layout.code, size);
	if (layout.annex_code_size)
		memcpy(code->data + size, layout.annex.data, layout.annex_code_size);
	return NULL;
}

static void pad(struct bytes *code, size_t least)
{
	size_t size = MAX(least, code->size + -code->size % FUNCTION_ALIGNMENT);
	word_t nop = word_set(word_plain(NOP_OPCODE), STALL_AT, 4, 0);
	code->data = xrealloc(code->data, size);
	for (; code->size < size; code->size += sizeof nop)
		memcpy(code->data + code->size, &nop, sizeof nop);
}

struct error *flatten_into(struct revision *revision, struct bytes *image, const char **detours)
{
	const struct seating *seating = &revision->old.seating;
	autofree struct destination *destinations =
		xcalloc(seating->slot_count, sizeof *destinations);
	bool plain = seating_is_plain(seating), pinned = false;
	TRY(take_addresses_out(revision, image, destinations));
	lay_in_line(seating, destinations);
	if (!plain)
		TRY(cubin_pins_code(image, revision->elf.name, destinations, &pinned));
	word_t *words = outline_words(&revision->old);
	CLEANUP(bytes_free)
	struct bytes code = { (uint8_t *)words, seating->count * sizeof *words };
	*detours = plain ? NULL : correct_returns(revision, words);
	if (pinned && !*detours)
		*detours = "the cubin has offsets into it that cudalive cannot correct";
	if (*detours)
		TRY(lay_with_detours(revision, &code, destinations));
	if (!plain)
		pad(&code, revision->resident.size);
	return cubin_set_code(image, revision->elf.name, &code, destinations);
}
