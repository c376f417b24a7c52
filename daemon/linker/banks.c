#include "linker/banks.h"

#include "cubin/encode.h"
#include "linker/operand.h"
#include "sass/oracle.h"

enum { SLOT = sizeof(uint64_t), LARGEST_WINDOW = 0x10000, WINDOW_ALIGNMENT = 256 };
/* Calls preserve the uniform registers from FIRST_KEPT_UNIFORM up. */
enum { FIRST_KEPT_UNIFORM = 36, UNIFORM_COUNT = 63 };

struct bank {
	uint32_t section;
	bool resident; /* the bank that the launch binds suits the new code unchanged */
	bool in_window;
	uint64_t start; /* in the window */
};

/* An instruction whose read of a constant bank must be rewritten. */
struct bank_read {
	uint64_t at; /* in the payload */
	const char *text;
	struct operand operand;
	bool to_window;
	int64_t shift;
};

struct binder {
	struct unit *unit;
	struct bank banks[BANK_COUNT];
	struct bank_read *changes;
	size_t change_count;
	struct decoding decoding;
	uint64_t used_uniforms;
};

static void binder_free(struct binder *binder)
{
	free(binder->changes);
	decoding_free(&binder->decoding);
}

static struct error *unportable(struct unit *unit, const char *reason)
{
	unit->unportable = true;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code cannot use the module's constant banks: %s; give its source "
			 "or PTX, which cudalive can compile to fit",
			 reason);
}

static bool slot_is_resident(const struct binder *binder, uint64_t offset)
{
	const struct object *new = binder->unit->object,
			    *old = &binder->unit->resident_module->compiled;
	const struct relocation *ours =
		object_relocation(new, binder->banks[ADDRESSES].section, offset);
	const struct relocation *theirs =
		object_relocation(old, object_section(old, ".nv.constant4", 0), offset);
	if (binder->unit->is_abroad || !ours || !theirs || ours->addend != theirs->addend)
		return false;
	const struct symbol *a = &new->symbols[ours->symbol], *b = &old->symbols[theirs->symbol];
	if (!a->section)
		return !b->section && strcmp(a->name, b->name) == 0;
	return unit_counterpart(binder->unit, ours->symbol) == theirs->symbol && a->size <= b->size;
}

/*
 * Finds a constant's offset in the resident module minus its offset in the new code. Returns false
 * if the module has no usable copy of the constant.
 */
static bool find_shift(const struct unit *unit, uint32_t symbol, int64_t *ret)
{
	const struct object *old = &unit->resident_module->compiled;
	const struct symbol *ours = &unit->object->symbols[symbol],
			    *theirs = &old->symbols[unit_counterpart(unit, symbol)];
	*ret = (int64_t)(theirs->value - ours->value);
	return !unit->is_abroad && is_constant(old, theirs) && ours->size <= theirs->size;
}

static bool is_resident(const struct binder *binder, int bank)
{
	const struct unit *unit = binder->unit;
	const struct object *new = unit->object, *old = &unit->resident_module->compiled;
	const struct section *ours = &new->sections[binder->banks[bank].section];
	bool same = bank != TABLES;
	if (bank == TABLES && !unit->is_abroad) {
		const struct section *theirs =
			&old->sections[unit->kernel ? object_section(old, ".nv.constant2.",
								     resident_module_section(
									     unit->resident_module,
									     unit->kernel))
						    : 0];
		same = ours->data && theirs->data && ours->size == theirs->size &&
		       !memcmp(ours->data, theirs->data, ours->size);
	}
	for (uint64_t at = 0; bank == ADDRESSES && at < ours->size; at += SLOT)
		same &= slot_is_resident(binder, at);
	for (uint32_t i = 0; bank == CONSTANTS && i < new->symbol_count; i++) {
		int64_t shift;
		if (is_constant(new, &new->symbols[i]))
			same &= find_shift(unit, i, &shift) && !shift;
	}
	return same;
}

/*
 * The constants that the read can touch must all be new, or all be shifted by the same distance in
 * the resident module.
 */
static struct error *aim_at_constant(struct unit *unit, struct bank_read *change)
{
	const struct operand *operand = &change->operand;
	size_t touched = 0, fresh = 0;
	bool uneven = false;
	for (uint32_t i = 0; i < unit->object->symbol_count; i++) {
		const struct symbol *symbol = &unit->object->symbols[i];
		int64_t shift = 0;
		if (!is_constant(unit->object, symbol) ||
		    (!operand->indexed && (symbol->value >= operand->offset + operand->width ||
					   operand->offset >= symbol->value + symbol->size)))
			continue;
		bool known = unit_counterpart(unit, i);
		uneven |=
			known && (!find_shift(unit, i, &shift) || shift % (int64_t)operand->width);
		uneven |= touched++ && shift != change->shift;
		fresh += !known;
		change->shift = shift;
	}
	change->to_window = fresh == touched;
	return uneven || (fresh && fresh != touched)
		       ? unportable(unit, "its __constant__ variables lie in another order, or "
					  "among new ones")
		       : NULL;
}

static struct error *take_word(struct binder *binder, uint64_t at, const char *text)
{
	struct bank_read change = { at, text, .to_window = true };
	const struct operand *operand = &change.operand;
	if (!text)
		return error_new(ERR_BAD_FORMAT, "nvdisasm cannot read the new code; check that it "
						 "is of the toolkit that compiled it");
	binder->used_uniforms |= uniforms_in(text);
	if (!operand_read(text, &change.operand) || operand->bank < TABLES ||
	    operand->bank >= BANK_COUNT)
		return NULL;
	struct bank *bank = &binder->banks[operand->bank];
	if (bank->resident || (operand->bank == ADDRESSES && !operand->indexed &&
			       slot_is_resident(binder, operand->offset / SLOT * SLOT)))
		return NULL;
	if (operand->bank == CONSTANTS)
		TRY(aim_at_constant(binder->unit, &change));
	if (change.to_window && (!bank->section || !binder->unit->kernel))
		return unportable(binder->unit,
				  "a device function cannot have constants of its own");
	bank->in_window |= change.to_window;
	if (change.to_window || change.shift)
		*APPEND(binder->changes, binder->change_count) = change;
	return NULL;
}

static struct error *read_code(struct binder *binder)
{
	const struct unit *unit = binder->unit;
	autofree word_t *words = NULL;
	autofree uint64_t *places = NULL;
	size_t count = 0, place_count = 0;
	for (struct reach_cursor cursor = { 0 };
	     reach_next_word(unit->object, &unit->reach, &cursor);) {
		*APPEND(places, place_count) = unit->sections[cursor.section] + cursor.at;
		*APPEND(words, count) = cursor.word;
	}
	TRY(oracle_decode(unit->payload->arch, words, count, &binder->decoding));
	for (size_t i = 0; i < count; i++)
		TRY(take_word(binder, places[i], binder->decoding.texts[i]));
	return NULL;
}

/*
 * Relocates only the address slots that the code reads: the rest may be for the file's other
 * kernels.
 */
static struct error *fill_addresses(const struct binder *binder)
{
	struct unit *unit = binder->unit;
	const struct bank *bank = &binder->banks[ADDRESSES];
	for (uint64_t at = 0; at + SLOT <= unit->object->sections[bank->section].size; at += SLOT) {
		const struct relocation *slot = object_relocation(unit->object, bank->section, at);
		const struct symbol *symbol = &unit->object->symbols[slot ? slot->symbol : 0];
		bool read = false;
		for (const struct bank_read *change = binder->changes;
		     change < binder->changes + binder->change_count; change++)
			read |= change->operand.bank == ADDRESSES &&
				(change->operand.indexed
					 ? symbol->section ||
						   reach_calls(unit->object, &unit->reach,
							       symbol->name)
					 : change->operand.offset < at + SLOT &&
						   at < change->operand.offset +
								   change->operand.width);
		if (read)
			TRY(unit_relocate(unit, bank->section, at, at + SLOT,
					  unit->window + bank->start + at));
	}
	return NULL;
}

static struct error *open_window(struct binder *binder)
{
	struct unit *unit = binder->unit;
	/* The constants go last, since they can be large and offsets are short. */
	static const int order[] = { TABLES, ADDRESSES, CONSTANTS };
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		struct bank *bank = &binder->banks[order[i]];
		uint64_t size = bank->in_window ? unit->object->sections[bank->section].size : 0;
		bank->start = unit->window_size;
		unit->window_size += size + -size % WINDOW_ALIGNMENT;
	}
	if (!unit->window_size)
		return NULL;
	unit->handle = (UNIFORM_COUNT - 2) & ~1u;
	while (unit->handle >= FIRST_KEPT_UNIFORM && binder->used_uniforms >> unit->handle & 3)
		unit->handle -= 2;
	if (unit->window_size > LARGEST_WINDOW || unit->handle < FIRST_KEPT_UNIFORM ||
	    unit->payload->arch < 75)
		return unportable(
			unit,
			"there is no room, or no uniform register, for a constant bank of its own");
	unit->window = payload_add(unit->payload, NULL, unit->window_size);
	for (int i = TABLES; i < BANK_COUNT; i++) {
		const struct bank *bank = &binder->banks[i];
		const struct section *section = &unit->object->sections[bank->section];
		if (!bank->in_window || !section->data)
			continue;
		memcpy(unit->payload->content.data + unit->window + bank->start, section->data,
		       section->size);
		TRY(i == ADDRESSES ? fill_addresses(binder)
				   : unit_relocate(unit, bank->section, 0, section->size,
						   unit->window + bank->start));
	}
	return NULL;
}

/*
 * Rewrites the bank reads, and checks that nvdisasm decodes each changed instruction as intended.
 */
static struct error *rewrite(struct binder *binder)
{
	struct unit *unit = binder->unit;
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	autofree word_t *words = xcalloc(binder->change_count, sizeof *words);
	for (size_t i = 0; i < binder->change_count; i++) {
		struct bank_read *change = &binder->changes[i];
		if (change->to_window)
			change->shift = (int64_t)binder->banks[change->operand.bank].start;
		words[i] = operand_shift(word_load(unit->payload->content.data + change->at),
					 change->shift);
		if (change->to_window)
			words[i] = operand_to_window(words[i], unit->handle);
		memcpy(unit->payload->content.data + change->at, &words[i], sizeof *words);
	}
	TRY(oracle_decode(unit->payload->arch, words, binder->change_count, &decoding));
	for (size_t i = 0; i < binder->change_count; i++) {
		const struct bank_read *change = &binder->changes[i];
		if (!operand_moved(change->text, decoding.texts[i],
				   change->to_window ? (int)unit->handle : -1, change->shift)) {
			autofree char *reason =
				xasprintf("'%s' cannot be pointed elsewhere", change->text);
			return unportable(unit, reason);
		}
	}
	return NULL;
}

struct error *banks_bind(struct unit *unit)
{
	CLEANUP(binder_free) struct binder binder = { unit };
	bool foreign = false;
	binder.banks[TABLES].section =
		object_section(unit->object, ".nv.constant2.", *unit->reach.sections);
	binder.banks[CONSTANTS].section = object_section(unit->object, ".nv.constant3", 0);
	binder.banks[ADDRESSES].section = object_section(unit->object, ".nv.constant4", 0);
	for (int i = TABLES; i < BANK_COUNT; i++) {
		binder.banks[i].resident = is_resident(&binder, i);
		/*
		 * A device function's jump tables belong to the kernels that call it, so the
		 * function has no section for them.
		 */
		foreign |= !binder.banks[i].resident &&
			   (binder.banks[i].section || !unit->kernel) &&
			   reach_may_read_bank(unit->object, &unit->reach, i);
	}
	if (!binder.banks[CONSTANTS].resident &&
	    reach_takes_constant_address(unit->object, &unit->reach))
		return unportable(unit, "it takes the address of a __constant__ variable");
	if (!foreign)
		return NULL;
	size_t reached = unit->reach.count;
	TRY(read_code(&binder));
	TRY(open_window(&binder));
	if (unit->reach.count != reached)
		return unportable(unit, "its constants point to new functions");
	return rewrite(&binder);
}
