/*
 * A term is a value that a thread can read, named as users type it: R4, UR5, P0, shared[0x40],
 * tid.x.
 */
#pragma once

#include "inspector/datatype.h"
#include "wire/state.h"

enum term_kind { TERM_OTHER, TERM_PLACE, TERM_SPECIAL };

struct term {
	enum term_kind kind;
	enum space space;	     /* of a TERM_PLACE */
	uint32_t number;	     /* of the register, or the offset in shared memory */
	const char *special;	     /* the special register, as SASS names it */
	const struct datatype *type; /* from a ":TYPE" at its end, or NULL */
	char *name;		     /* as typed, without the type */
};

/* Text that names no such value gives TERM_OTHER. Call term_free() even after an error. */
struct error *term_parse(const char *text, struct term *ret);
void term_free(struct term *term);

/* Fails if the term cannot hold a value of that type. */
struct error *term_check_type(const struct term *term, const struct datatype *type);

/* Parses "NAME[NUMBER]", and cuts the text down to NAME. Without brackets, *index is left alone. */
struct error *cut_index(char *text, uint64_t *index);
