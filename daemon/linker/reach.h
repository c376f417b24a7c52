/* The code that is reachable from a function of a linked cubin. */
#pragma once

#include "cubin/object.h"
#include "cubin/word.h"

/* The constant banks that belong to a module. */
enum { TABLES = 2, CONSTANTS = 3, ADDRESSES = 4, BANK_COUNT };

struct reach {
	uint32_t *sections; /* of code, the function's own first */
	size_t count;
};

/* Follows calls, and addresses that are taken. The caller frees the sections. */
struct reach reach_of(const struct object *object, uint32_t section);
void reach_free(struct reach *reach);
bool reach_has(const struct reach *reach, uint32_t section);

/* A position in the reachable code. Zero it before the first reach_next_word(). */
struct reach_cursor {
	word_t word;
	uint32_t section;
	uint64_t at, next; /* in the section */
	size_t index;
};

/* Steps through the reachable instructions. */
bool reach_next_word(const struct object *object, const struct reach *reach,
		     struct reach_cursor *cursor);

bool reach_has_opcode(const struct object *object, const struct reach *reach, unsigned opcode);

/* Whether the code may read the bank. This does not disassemble, so it can give false positives. */
bool reach_may_read_bank(const struct object *object, const struct reach *reach, int bank);
bool reach_takes_constant_address(const struct object *object, const struct reach *reach);

/*
 * Returns the constant bank that the instruction reads, or -1. *offset excludes any index register.
 */
int word_bank(word_t word, uint64_t *offset);

/* Whether the reachable code calls the undefined function `name`. */
bool reach_calls(const struct object *object, const struct reach *reach, const char *name);

/*
 * Steps through the services, such as vprintf, that the reachable code calls. *symbol starts as 0.
 */
const char *reach_next_service(const struct object *object, const struct reach *reach,
			       size_t *symbol);
