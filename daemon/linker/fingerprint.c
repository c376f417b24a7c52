#include "linker/fingerprint.h"

#include <sys/types.h>

#include <sha2.h>

#include "cubin/encode.h"
#include "linker/operand.h"
#include "linker/reach.h"

static void add(SHA2_CTX *context, const void *data, uint64_t size)
{
	SHA256Update(context, (const uint8_t *)&size, sizeof size);
	if (data)
		SHA256Update(context, data, size);
}

static void add_symbol(SHA2_CTX *context, const struct object *object, const struct symbol *symbol)
{
	autofree char *name = stable_name(symbol->name);
	add(context, name, strlen(name));
	if (symbol->kind == SYMBOL_VARIABLE &&
	    (is_literal(symbol->name) || is_constant(object, symbol)))
		add(context, object_value(object, symbol), symbol->size);
}

static void add_section(SHA2_CTX *context, const struct object *object, uint32_t section)
{
	add(context, object->sections[section].data, object->sections[section].size);
	for (const struct relocation *relocation = object->relocations;
	     section && relocation < object->relocations + object->relocation_count; relocation++) {
		if (relocation->section != section)
			continue;
		add(context, (uint64_t[]){ relocation->offset, (uint64_t)relocation->addend },
		    2 * sizeof(uint64_t));
		add_symbol(context, object, &object->symbols[relocation->symbol]);
	}
}

struct digest fingerprint_of(const struct object *object, uint32_t section, bool deep)
{
	CLEANUP(reach_free) struct reach reach = reach_of(object, section);
	struct digest digest;
	SHA2_CTX context;
	SHA256Init(&context);
	reach.count = deep ? reach.count : 1;
	for (size_t i = 0; i < reach.count; i++)
		add_section(&context, object, reach.sections[i]);
	add_section(&context, object, object_section(object, ".nv.constant2.", section));
	if (reach_may_read_bank(object, &reach, ADDRESSES))
		add_section(&context, object, object_section(object, ".nv.constant4", 0));
	bool constants = reach_may_read_bank(object, &reach, CONSTANTS);
	for (const struct symbol *symbol = object->symbols;
	     constants && symbol < object->symbols + object->symbol_count; symbol++) {
		if (!is_constant(object, symbol))
			continue;
		add(&context, &symbol->value, sizeof symbol->value);
		add_symbol(&context, object, symbol);
	}
	SHA256Final(digest.bytes, &context);
	return digest;
}

/*
 * Returns the symbol at *offset in a module's bank, or NULL. On success, *offset becomes relative
 * to the start of the symbol or of its address slot.
 */
static const struct symbol *symbol_in_bank(const struct object *object, int bank, uint64_t *offset)
{
	const struct relocation *slot =
		bank == ADDRESSES
			? object_relocation(object, object_section(object, ".nv.constant4", 0),
					    *offset & ~UINT64_C(7))
			: NULL;
	if (slot) {
		*offset -= slot->offset;
		return &object->symbols[slot->symbol];
	}
	for (const struct symbol *symbol = object->symbols;
	     bank == CONSTANTS && symbol < object->symbols + object->symbol_count; symbol++) {
		if (is_constant(object, symbol) && *offset - symbol->value < symbol->size) {
			*offset -= symbol->value;
			return symbol;
		}
	}
	return NULL;
}

static void add_reference(SHA2_CTX *context, const struct object *object,
			  const struct symbol *symbol)
{
	autofree char *name = stable_name(symbol->name);
	if (symbol->kind == SYMBOL_VARIABLE && is_literal(symbol->name))
		add(context, object_value(object, symbol), symbol->size);
	else
		add(context, name, strlen(name));
}

static void add_movable(SHA2_CTX *context, const struct object *object, const uint8_t *code,
			uint64_t size)
{
	for (uint64_t at = 0; at + sizeof(word_t) <= size; at += sizeof(word_t)) {
		word_t word = word_load(code + at);
		uint64_t offset;
		int bank = word_bank(word, &offset);
		uint64_t within = offset;
		const struct symbol *symbol = symbol_in_bank(object, bank, &within);
		if (symbol) {
			add_reference(context, object, symbol);
			word = operand_shift(word, (int64_t)(within - offset));
		}
		if (word_opcode(word) == OPCODE_RETURN || word_opcode(word) == OPCODE_CALL)
			word = word_set_target(object->cubin.arch, word, 0);
		if (word_opcode(word) != NOP_OPCODE)
			SHA256Update(context, (const uint8_t *)&word, sizeof word);
	}
}

struct digest fingerprint_across_modules(const struct object *object, const char *name)
{
	uint32_t section = object_section_of(object, name);
	struct digest digest;
	SHA2_CTX context;
	SHA256Init(&context);
	add_movable(&context, object, object->sections[section].data,
		    object->sections[section].size);
	for (size_t i = 0; section && i < object->relocation_count; i++)
		if (object->relocations[i].section == section)
			add_reference(&context, object,
				      &object->symbols[object->relocations[i].symbol]);
	for (size_t i = 0; !section && i < object->cubin.function_count; i++) {
		const struct cubin_function *kernel = &object->cubin.functions[i];
		const struct cubin_callee *copy = cubin_callee_named(kernel, name);
		if (!copy)
			continue;
		section = kernel->section;
		add_movable(&context, object, object->sections[section].data + copy->offset,
			    copy->size);
	}
	SHA256Final(digest.bytes, &context);
	return digest;
}
