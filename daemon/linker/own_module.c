#include "linker/own_module.h"

#include <elf.h>

#include "cubin/encode.h"
#include "linker/operand.h"

/* The bit of st_other that marks a __managed__ variable. */
enum { MANAGED_SYMBOL = 0x04 };

static bool is_programs_constant(const struct object *object, const struct symbol *symbol,
				 const struct resident_module *resident_module)
{
	return is_constant(object, symbol) && !is_literal(symbol->name) &&
	       object_symbol(&resident_module->compiled, symbol->name);
}

bool own_module_shares_constants(const struct object *object, uint32_t section,
				 const struct resident_module *resident_module)
{
	CLEANUP(reach_free) struct reach reach = reach_of(object, section);
	bool reads_bank = reach_may_read_bank(object, &reach, CONSTANTS) ||
			  reach_takes_constant_address(object, &reach);
	for (size_t i = 0; reads_bank && i < object->symbol_count; i++)
		if (is_programs_constant(object, &object->symbols[i], resident_module))
			return true;
	for (size_t i = 0; i < object->relocation_count; i++)
		if (is_programs_constant(object, &object->symbols[object->relocations[i].symbol],
					 resident_module))
			return true;
	return false;
}

struct linking {
	struct unit *unit;
	const struct object *first;
	struct payload *image;
	bool *is_read;	  /* by slot of the bank of addresses */
	bool *is_bound;	  /* by relocation */
	bool keeps_zeros; /* a variable in .nv.global stays the module's own */
};

static void linking_free(struct linking *linking)
{
	free(linking->is_read);
	free(linking->is_bound);
}

/*
 * Finds the slots of the address bank that the unit reads, since all kernels of a module share the
 * bank. A read indexed by a register may be of any slot.
 */
static void find_read_slots(struct linking *linking, uint64_t size)
{
	const struct unit *unit = linking->unit;
	size_t count = size / sizeof(uint64_t) + 1;
	linking->is_read = xcalloc(count, sizeof *linking->is_read);
	for (struct reach_cursor at = { 0 }; reach_next_word(unit->object, &unit->reach, &at);) {
		uint64_t offset;
		unsigned opcode = word_opcode(at.word);
		if (word_bank(at.word, &offset) != ADDRESSES)
			continue;
		if (opcode == LDCU ||
		    (opcode == LDC && word_get(at.word, OPERANDS_AT + 8, 8) != 0xff))
			memset(linking->is_read, true, count);
		else if (offset < size)
			linking->is_read[offset / sizeof(uint64_t)] = true;
	}
}

static bool is_used(const struct linking *linking, const struct relocation *relocation)
{
	const struct section *section = &linking->unit->object->sections[relocation->section];
	if (section->is_code)
		return reach_has(&linking->unit->reach, relocation->section);
	if (starts_with(section->name, ".nv.constant4"))
		return linking->is_read[relocation->offset / sizeof(uint64_t)];
	return starts_with(section->name, ".nv.constant") ||
	       starts_with(section->name, ".nv.global");
}

/* The program cannot have changed a literal or a new constant, so each version keeps its own. */
static bool stays_own(const struct linking *linking, const struct symbol *symbol)
{
	const struct object *first = linking->first;
	const struct symbol *earlier = &first->symbols[object_symbol(first, symbol->name)];
	return is_literal(symbol->name) ||
	       (is_constant(first, earlier) &&
		!is_programs_constant(first, earlier, linking->unit->resident_module));
}

static struct error *bind(struct linking *linking, size_t index)
{
	struct unit *unit = linking->unit;
	const struct object *object = unit->object;
	const struct relocation *relocation = &object->relocations[index];
	const struct symbol *symbol = &object->symbols[relocation->symbol];
	const struct section *home = &object->sections[symbol->section],
			     *section = &object->sections[relocation->section];
	struct place *place = &unit->symbols[relocation->symbol];
	if (!starts_with(home->name, ".nv.global") || !section->data ||
	    !is_used(linking, relocation))
		return NULL;
	if (symbol->kind != SYMBOL_VARIABLE)
		return error_new(ERR_NO_FAST_ROUTE,
				 "its cubin does not name each variable it uses");
	if (!place->kind && !stays_own(linking, symbol))
		TRY(unit_bind_variable(unit, relocation->symbol, place));
	linking->keeps_zeros |= !place->kind && !home->data;
	if (!place->kind)
		return NULL;
	struct fixup fixup = { .at = (uint64_t)(section->data - object->image.data) +
				     relocation->offset,
			       .place = *place,
			       .addend = relocation->addend };
	TRY(fixup_read(linking->image, relocation, section->size - relocation->offset, &fixup));
	payload_fix(linking->image, fixup);
	linking->is_bound[index] = true;
	return NULL;
}

static void set_section_size(struct bytes *image, size_t section, uint64_t size)
{
	Elf64_Ehdr header;
	memcpy(&header, image->data, sizeof header);
	memcpy(image->data + header.e_shoff + section * sizeof(Elf64_Shdr) +
		       offsetof(Elf64_Shdr, sh_size),
	       &size, sizeof size);
}

/* The object lists its relocations in the order of their tables. */
static void drop_relocations(const struct linking *linking)
{
	const struct object *object = linking->unit->object;
	struct bytes *image = &linking->image->content;
	const bool *is_bound = linking->is_bound;
	for (size_t i = 0; i < object->section_count; i++) {
		const struct section *table = &object->sections[i];
		size_t size = table->type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
		uint64_t kept = 0;
		if ((table->type != SHT_RELA && table->type != SHT_REL) || !table->data)
			continue;
		for (uint64_t at = 0; at + size <= table->size; at += size) {
			if (*is_bound++)
				continue;
			memcpy(image->data + (table->data - object->image.data) + kept,
			       table->data + at, size);
			kept += size;
		}
		set_section_size(image, i, kept);
	}
}

/* The module's own copies of the variables are never used, and some are very large. */
static void drop_storage(const struct linking *linking)
{
	const struct object *object = linking->unit->object;
	struct bytes *image = &linking->image->content;
	const struct section *table = object->sections;
	while (table->type != SHT_SYMTAB)
		table++;
	for (size_t i = 0; table->data && i < object->symbol_count; i++) {
		uint8_t *at =
			image->data + (table->data - object->image.data) + i * sizeof(Elf64_Sym);
		const struct section *home = &object->sections[object->symbols[i].section];
		Elf64_Sym symbol;
		if (object->symbols[i].kind != SYMBOL_VARIABLE ||
		    !starts_with(home->name, ".nv.global"))
			continue;
		memcpy(&symbol, at, sizeof symbol);
		symbol.st_other &= ~MANAGED_SYMBOL;
		if (!linking->keeps_zeros && !home->data) {
			symbol.st_value = 0;
			symbol.st_size = 1;
			set_section_size(image, object->symbols[i].section, sizeof(uint64_t));
		}
		memcpy(at, &symbol, sizeof symbol);
	}
}

/*
 * Refuses code that may call the program's functions, because they would read the constant banks of
 * the new module, which is the one that was launched.
 */
static struct error *check_calls(const struct unit *unit)
{
	const struct object *object = unit->object;
	bool separate = object->cubin.separate || unit->resident_module->module->separate;
	for (size_t i = 0; i < unit->reach.count; i++)
		if (is_stand_in(&object->sections[unit->reach.sections[i]]))
			return error_new(ERR_NO_FAST_ROUTE,
					 "it calls a function that the file only declares");
	if (separate && (reach_has_opcode(object, &unit->reach, OPCODE_CALL_THROUGH_OFFSET) ||
			 (!object_section(object, ".nv.constant4", 0) &&
			  reach_has_opcode(object, &unit->reach, OPCODE_CALL_THROUGH_ADDRESS))))
		return error_new(ERR_NO_FAST_ROUTE, "it calls through a pointer, with -rdc");
	for (const struct relocation *relocation = object->relocations;
	     separate && relocation < object->relocations + object->relocation_count;
	     relocation++) {
		struct fixup fixup = { 0 };
		const struct symbol *symbol = &object->symbols[relocation->symbol];
		if (symbol->kind == SYMBOL_FUNCTION && symbol->section && !relocation->addend &&
		    reach_has(&unit->reach, relocation->section) &&
		    fixup_kind_of(relocation->type, &fixup.kind) && fixup.kind != FIXUP_TARGET)
			return error_new(ERR_NO_FAST_ROUTE,
					 "it takes the address of a function, with -rdc");
	}
	return NULL;
}

struct error *own_module_link(struct unit *unit, uint32_t section, const struct object *first,
			      struct payload *ret)
{
	const struct object *object = unit->object;
	*ret = (struct payload){ object->cubin.arch,
				 bytes_copy(object->image.data, object->image.size) };
	CLEANUP(linking_free)
	struct linking linking = { unit, first, ret,
				   .is_bound = xcalloc(object->relocation_count, sizeof(bool)) };
	unit_open_in_module(unit, section);
	TRY(check_calls(unit));
	find_read_slots(&linking,
			object->sections[object_section(object, ".nv.constant4", 0)].size);
	for (size_t i = 0; i < object->relocation_count; i++)
		TRY(bind(&linking, i));
	/* From sm_100 on a cubin has its code and relocations twice, and the driver may take
	 * either. */
	if (ret->fixup_count && object_section(object, ".nv.merc.", 0))
		return error_new(ERR_NO_FAST_ROUTE,
				 "it uses variables, which a redirect cannot bind on this GPU");
	drop_relocations(&linking);
	drop_storage(&linking);
	memcpy(ret->content.data + REDIRECT_MARK_AT, REDIRECT_MARK, strlen(REDIRECT_MARK));
	return NULL;
}
