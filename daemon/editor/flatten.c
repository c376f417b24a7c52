#include "editor/flatten.h"

#include "cubin/cubin_edit.h"
#include "cubin/encode.h"
#include "cubin/relocation.h"
#include "editor/aim.h"

enum { FUNCTION_ALIGNMENT = 128 };

/* The function as the driver has put it on the GPU. The caller frees it. */
static uint8_t *without_patches(const struct revision *revision, const struct patch_list *patches)
{
	uint8_t *code = xmemdup(revision->resident.data, revision->resident.size);
	for (size_t i = patches->count; i--;) {
		const struct patch *patch = &patches->items[i];
		for (struct range *range = NULL; patch_next_range(patch, &range);)
			if (!range->gone && range->site.address == revision->site.address)
				memcpy(code + range->offset, range->before, range->size);
	}
	return code;
}

/* Restores the fence `compiled` in a line where the driver has rewritten it to `rewritten`. */
static struct error *restore_fence(struct line *line, word_t rewritten, word_t compiled,
				   size_t offset)
{
	const word_t scoreboards = WORD_MASK(WRITE_BARRIER_AT, REUSE_AT - WRITE_BARRIER_AT);
	if (line->diverts && (line->word ^ rewritten) & (CONTROL_MASK | WORD_MASK(GUARD_AT, 4)))
		return error_new(
			ERR_UNSAFE,
			"the branch at +%#zx is the driver's own, for a fence, and a cubin "
			"cannot hold a change to it; revert the patch that changes it",
			offset);
	if (line->diverts)
		*line = (struct line){ compiled, .label = line->label };
	else if (word_opcode(rewritten) == OPCODE_MEMBAR &&
		 !((line->word ^ rewritten) & scoreboards))
		line->word ^= rewritten ^ compiled;
	return NULL;
}

/* Unchanged lines go back to how they were compiled, without what the driver has done to them. */
static struct error *undo_loading(struct revision *revision, const struct patch_list *patches,
				  const struct bytes *image, struct destination *destinations)
{
	CLEANUP(object_free) struct object object = { 0 };
	struct bytes copy = bytes_copy(image->data, image->size);
	TRY(object_open(&copy, &object));
	const struct cubin_function *function = cubin_find(&object.cubin, revision->elf.name);
	if (!function || function->size != revision->loaded.size)
		return error_new(ERR_DRIVER,
				 "the driver's two images of %s differ; please report this",
				 revision->elf.name);
	autofree const struct relocation **relocations =
		relocations_by_instruction(&object, function);
	autofree uint8_t *unpatched = without_patches(revision, patches);
	for (size_t slot = 0; slot < revision->old.slot_map.slot_count; slot++) {
		size_t own = slot_map_own(&revision->old.slot_map, slot),
		       at = slot * sizeof(word_t);
		struct line *line = own == NOWHERE ? NULL : &revision->old.listing.lines[own];
		word_t compiled = word_load(image->data + function->file_offset + at),
		       loaded = word_load(revision->loaded.data + at),
		       found = word_load(unpatched + at);
		/* The code as loaded does not show where the driver's own functions are. */
		if (relocations[slot] && !object.symbols[relocations[slot]->symbol].section)
			loaded ^= (loaded ^ found) & relocation_field(relocations[slot]);
		if (line && word_is_rewritten_fence(compiled, found))
			TRY(restore_fence(line, found, compiled, at));
		destinations[slot].changed = !line || (line->word ^ loaded) & ~CONTROL_MASK;
		if (!destinations[slot].changed)
			line->word ^= loaded ^ compiled;
	}
	return NULL;
}

/* Compilers put the offset of the slot after a call into a register, shortly before it. */
static size_t find_return_address(const struct linear_listing *linear, size_t call)
{
	for (size_t i = call;
	     i-- && !shape_is(linear->listing.lines[i].instruction.shape, "CALL");) {
		const struct line *line = &linear->listing.lines[i];
		const char *shape = line->instruction.shape;
		if (strstr(shape, "MOV") && shape[strlen(shape) - 1] == '#' &&
		    word_get(line->word, IMMEDIATE_AT, 32) ==
			    linear_listing_offset(linear, call) + sizeof(word_t))
			return i;
	}
	return NOWHERE;
}

/*
 * Corrects the return addresses of calls for inline code. Returns the reason why the code cannot
 * shift, or NULL.
 */
static const char *correct_returns(const struct revision *revision, word_t *words)
{
	const struct linear_listing *linear = &revision->old;
	int64_t callees =
		slot_map_position(&linear->slot_map, (int64_t)revision->elf.callee_offset);
	for (size_t i = 0; i < linear->listing.count; i++) {
		const struct line *line = &linear->listing.lines[i];
		if (is_rooted(&line->instruction))
			return "it has a jump table, or reads its own address";
		if (!shape_is(line->instruction.shape, "CALL") || !line->target)
			continue;
		if (counts_from_start(&line->instruction))
			return "it calls through a pointer";
		size_t setter = find_return_address(linear, i);
		/* A call that stays within the kernel's own body is a mere jump. */
		if (setter == NOWHERE && line->target->integer >= callees)
			return "the return address of one of its calls was not found";
		if (setter != NOWHERE)
			words[setter] =
				word_set(words[setter], IMMEDIATE_AT, 32, (i + 1) * sizeof(word_t));
	}
	return NULL;
}

static void lay_in_line(const struct slot_map *slot_map, struct destination *destinations)
{
	for (size_t slot = 0; slot < slot_map->slot_count; slot++) {
		size_t first = slot_map_first(slot_map, slot), own = slot_map_own(slot_map, slot);
		destinations[slot].entry = (uint32_t)(first * sizeof(word_t));
		destinations[slot].own =
			(uint32_t)((own == NOWHERE ? first : own) * sizeof(word_t));
	}
}

static struct error *lay_with_detours(const struct revision *revision, struct bytes *code,
				      struct destination *destinations)
{
	CLEANUP(layout_free) struct layout layout = { 0 };
	const struct slot_map *slot_map = &revision->old.slot_map;
	size_t size = revision->resident.size, end = size;
	TRY(layout_make(NULL, &revision->old, revision->resident.data, size, &layout));
	for (size_t slot = 0; slot < slot_map->slot_count; slot++) {
		size_t first = slot_map_first(slot_map, slot),
		       lines = slot_map_first(slot_map, slot + 1) - first;
		destinations[slot].entry = destinations[slot].own =
			(uint32_t)(slot * sizeof(word_t));
		if (lines > 1) {
			destinations[slot].own =
				(uint32_t)(end +
					   (slot_map_own(slot_map, slot) - first) * sizeof(word_t));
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

struct error *flatten_into(struct revision *revision, const struct patch_list *patches,
			   struct bytes *image, const char **detours)
{
	const struct slot_map *slot_map = &revision->old.slot_map;
	autofree struct destination *destinations =
		xcalloc(slot_map->slot_count, sizeof *destinations);
	bool plain = slot_map_is_plain(slot_map), pinned = false;
	TRY(undo_loading(revision, patches, image, destinations));
	lay_in_line(slot_map, destinations);
	if (!plain)
		TRY(cubin_pins_code(image, revision->elf.name, destinations, &pinned));
	word_t *words = linear_listing_words(&revision->old);
	CLEANUP(bytes_free)
	struct bytes code = { (uint8_t *)words, slot_map->count * sizeof *words };
	*detours = plain ? NULL : correct_returns(revision, words);
	if (pinned && !*detours)
		*detours = "the cubin has offsets into it that cudalive cannot correct";
	if (*detours)
		TRY(lay_with_detours(revision, &code, destinations));
	if (!plain)
		pad(&code, revision->resident.size);
	return cubin_set_code(image, revision->elf.name, &code, destinations);
}
