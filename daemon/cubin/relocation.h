/* The instructions into which a loader or a linker puts an address. */
#pragma once

#include "cubin/object.h"
#include "cubin/word.h"

/* Returns each instruction's relocation, or NULL where it has none. The caller frees the array. */
const struct relocation **relocations_by_instruction(const struct object *object,
						     const struct cubin_function *function);

/* The bits of its instruction that a relocation fills in; for an unknown type, all operands. */
word_t relocation_field(const struct relocation *relocation);

/* Makes the bits that the loader fills in the same in `code` as in `from`, or 0 if that is NULL. */
void relocations_copy(const struct cubin_function *function, const uint8_t *from, uint8_t *code);

/* Whether two words have one opcode, and the same bits where the relocation goes. */
bool relocation_agrees(const struct relocation *relocation, word_t one, word_t other);

/*
 * Formats what the relocation refers to, such as "32@lo(table+0x10)", or returns NULL if its symbol
 * has no name. The caller frees the text.
 */
char *relocation_text(const struct object *object, const struct relocation *relocation);
