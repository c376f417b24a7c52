#include "linker/fingerprint.h"

#include <sys/types.h>

#include <sha2.h>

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
