/* The lines of a listing that hold no code: directives, and what cuobjdump prints around functions.
 */
#pragma once

#include "base/error.h"

/* The state that the directives so far have set. */
struct directives {
	uint32_t line;	/* the current line's number; ".line N" sets the next line's */
	uint32_t scope; /* goes up with each function or section */
	uint32_t arch;	/* 0 until a line names it */
	bool in_data;	/* a section that holds no code */
	bool in_header; /* cuobjdump's lines about one part of a fatbin */
	bool in_code;	/* the scope has had an instruction */
};

/*
 * The text is one line without its comments, labels and outer spaces. *taken says whether the line
 * is a directive or other text without code. A directive that is unknown, or that would change the
 * code, is an error.
 */
struct error *directives_read(struct directives *directives, const char *text, bool *taken);

void directives_note_instruction(struct directives *directives);
