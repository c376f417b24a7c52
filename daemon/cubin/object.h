/* A cubin as a linker sees it: sections, symbols and relocations. */
#pragma once

#include "cubin/cubin.h"

struct section {
	const char *name;
	const uint8_t *data; /* NULL when the file holds none */
	uint64_t size, flags;
	uint32_t type, owner; /* owner: the section that sh_info names */
	bool is_code;
};

enum symbol_kind { SYMBOL_OTHER, SYMBOL_VARIABLE, SYMBOL_FUNCTION, SYMBOL_KERNEL };

struct symbol {
	const char *name;
	uint64_t value, size; /* in a loaded image, value is an address */
	uint32_t section;     /* 0 when it is undefined */
	enum symbol_kind kind;
	bool is_shared; /* in shared memory; known only before nvlink has run */
	bool is_local;
};

struct relocation {
	uint32_t section, type, symbol;
	uint64_t offset; /* lies within the section */
	int64_t addend;
	bool addend_in_place;
};

/* An opened cubin. Every section and symbol index in it is valid. */
struct object {
	struct bytes image;
	struct cubin cubin;
	bool linked;
	struct section *sections;
	struct symbol *symbols;
	struct relocation *relocations;
	size_t section_count, symbol_count, relocation_count;
	struct Elf *elf;
};

/* Takes ownership of the image. Call object_free() after an error too. */
struct error *object_open(struct bytes *image, struct object *ret);
void object_free(struct object *object);

/* Finds a section by the prefix of its name, or returns 0. An owner of 0 matches any. */
uint32_t object_section(const struct object *object, const char *prefix, uint32_t owner);

/*
 * Returns the defined symbol that matches best by name_match_of(), or else the only kernel whose
 * parameters differ from the name's in nothing but qualifiers, or else 0.
 */
uint32_t object_symbol(const struct object *object, const char *name);

/* These go by object_symbol(), and give 0 or NULL when there is none. */
uint32_t object_section_of(const struct object *object, const char *name);
const struct cubin_function *object_function(const struct object *object, const char *name);

/* Returns the relocation at exactly that offset of a section, or NULL. Section 0 has none. */
const struct relocation *object_relocation(const struct object *object, uint32_t section,
					   uint64_t offset);

/* A variable's initial value; NULL when that is all zero. */
const uint8_t *object_value(const struct object *object, const struct symbol *variable);

/* Whether the code is a lone trap, which stands in for a function that is only declared. */
bool is_stand_in(const struct section *code);

/* Whether the symbol is a __constant__ variable. */
bool is_constant(const struct object *object, const struct symbol *symbol);

/* Whether the symbol is a variable in global or constant memory. */
bool symbol_is_in_memory(const struct object *object, const struct symbol *symbol);

/* Whether a relocation applies to the `size` bytes at `offset` of the section. */
bool object_relocates(const struct object *object, uint32_t section, uint64_t offset,
		      uint64_t size);
