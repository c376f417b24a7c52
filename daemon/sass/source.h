/* SASS as people paste it: listings of nvdisasm, cuobjdump and cudaliv, or bare instructions. */
#pragma once

#include "cubin/word.h"
#include "sass/syntax.h"

struct statement {
	const char *text; /* the whole line with all but the instruction blanked, so columns hold */
	uint32_t line;
	uint32_t scope; /* which function of the listing it is in */
	uint64_t address;
	uint64_t noted_address; /* from a comment before it */
	bool has_noted_address, has_control;
	bool is_raw; /* ".raw HEX", which has its word from the start */
	word_t control;
	/* The result of assembling the statement. */
	word_t word;
	struct error *error;
};

struct label {
	const char *name;
	size_t length;
	uint32_t scope;
	size_t statement; /* the statement after it; SIZE_MAX for a label outside the text */
	uint64_t address; /* only for a label outside the text */
};

struct source {
	char *storage, **amended; /* the texts of the statements */
	size_t amended_count;
	struct statement *statements;
	size_t count;
	struct label *labels; /* sorted */
	size_t label_count;
	uint32_t arch; /* as the listing states it, or 0 */
};

/*
 * Reads the text into statements and labels. Every line must be blank, a comment, a label, an
 * instruction or a harmless directive. Any other line, or a malformed line, becomes a statement
 * with an error.
 */
void source_read(const char *text, struct source *ret);
void source_free(struct source *source);

/*
 * Sorts the labels, as the last step of reading. A label that is defined twice puts an error on a
 * statement.
 */
void source_sort_labels(struct source *source);

/* Adds an operand after the statement's last operand. */
void source_add_operand(struct source *source, struct statement *statement, const char *operand);

/*
 * Gives addresses from `start` on. With `obey_notes`, an address comment sets its statement's
 * address, and the addresses go on from there.
 */
void source_place(struct source *source, uint64_t start, bool obey_notes);

/* Adds a label that lies outside the text, unless the text has one of that name. */
void source_define(struct source *source, const char *name, uint64_t address);

/* Parses a statement, with its labels resolved. After an error, *column is the error's column. */
struct error *source_parse(const struct source *source, const struct statement *statement,
			   struct instruction *ret, size_t *column);

/* Consumes err, and puts the line and the column (from 0) before its message. */
void statement_fail(struct statement *statement, size_t column, struct error *err);

/* Combines the first few errors of the statements into one. Returns NULL if there is none. */
struct error *source_errors(const struct source *source);

/* Takes sm_90, SM90, sm_90a or 90. */
bool arch_parse(const char *text, uint32_t *ret);
