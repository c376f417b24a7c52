#include "sass/assembler.h"

#include <search.h>

#include "sass/cache.h"
#include "sass/control.h"
#include "sass/oracle.h"
#include "sass/repeats.h"
#include "sass/search.h"
#include "sass/seeds.h"
#include "sass/survey.h"

/* Up to this many lines of known forms are trusted. For more, nvdisasm's check costs little. */
enum { TRUSTED_LINES = 16 };
/* A few instructions of a shape teach enough for the rest, or else the next pass goes on. */
enum { WISHES_PER_SHAPE = 64, MOST_PASSES = 4 };

/* False when the statement is done with, or has just failed. */
static bool parse(const struct source *source, struct statement *statement, struct instruction *ret)
{
	size_t column;
	if (statement->error || statement->is_raw)
		return false;
	struct error *err = source_parse(source, statement, ret, &column);
	if (!err && (strstr(ret->shape, "INVALID") || strchr(ret->shape, '?')))
		err = error_new(ERR_CANNOT_ENCODE,
				"this is how nvdisasm shows a value that has no meaning");
	if (err)
		statement_fail(statement, column, err);
	return !err;
}

struct tally {
	size_t count;
	char shape[LONGEST_SHAPE];
};

static int compare_tallies(const void *a, const void *b)
{
	return strcmp(((const struct tally *)a)->shape, ((const struct tally *)b)->shape);
}

static size_t count_shape(void **tallies, const char *shape)
{
	struct tally key = { 0 };
	memcpy(key.shape, shape, strlen(shape) + 1);
	struct tally **found = tfind(&key, tallies, compare_tallies);
	if (!found)
		found = tsearch(xmemdup(&key, sizeof key), tallies, compare_tallies);
	return ++(*found)->count;
}

static size_t gather_wishes(const struct dialect *dialect, struct source *source,
			    bool known_shapes_only, struct wish **wishes)
{
	void *tallies = NULL;
	size_t count = 0;
	for (struct statement *statement = source->statements;
	     statement < source->statements + source->count; statement++) {
		struct wish wish = { .address = statement->address };
		if (!parse(source, statement, &wish.instruction))
			continue;
		struct encoding encoding = dialect_encode(dialect, &wish.instruction, wish.address);
		bool hopeful = encoding.misfit == MISFIT_UNCERTAIN ||
			       (encoding.misfit == MISFIT_RANGE && !known_shapes_only);
		if (hopeful && count_shape(&tallies, wish.instruction.shape) <= WISHES_PER_SHAPE)
			*APPEND(*wishes, count) = wish;
	}
	tdestroy(tallies, free);
	return count;
}

static struct error *search_in_passes(struct dialect *dialect, struct source *source,
				      const struct progress *progress)
{
	for (int pass = 0; pass < MOST_PASSES; pass++) {
		autofree struct wish *wishes = NULL;
		size_t count = gather_wishes(dialect, source, pass > 0, &wishes),
		       before = dialect->form_count;
		if (count)
			TRY(search_forms(dialect, wishes, count, progress));
		if (dialect->form_count == before)
			break;
	}
	return NULL;
}

static bool lacks_a_shape(const struct dialect *dialect, struct source *source)
{
	autofree struct wish *wishes = NULL;
	size_t count = gather_wishes(dialect, source, false, &wishes);
	for (size_t i = 0; i < count; i++)
		if (!dialect_forms(dialect, wishes[i].instruction.shape))
			return true;
	return false;
}

/* Most shapes lie near a seed. The survey, which takes seconds, is kept for the others. */
static struct error *search_widely(struct dialect *dialect, struct source *source,
				   const struct progress *progress)
{
	TRY(search_in_passes(dialect, source, progress));
	if (dialect->surveyed || !lacks_a_shape(dialect, source))
		return NULL;
	TRY(survey_opcodes(dialect, progress));
	return search_in_passes(dialect, source, progress);
}

static struct error *learn(struct dialect *dialect, struct source *source,
			   const struct progress *progress, bool *learned)
{
	autofree struct wish *wishes = NULL;
	TRY(seeds_plant(dialect, progress));
	if (!gather_wishes(dialect, source, false, &wishes))
		return NULL;
	size_t before = dialect->form_count;
	int lock = cache_lock(dialect, progress);
	struct error *err = search_widely(dialect, source, progress);
	cache_unlock(dialect, lock);
	*learned |= dialect->form_count > before;
	return err;
}

static bool knows_operation(const struct dialect *dialect, const char *shape, const char **example)
{
	for (size_t i = 0; i < dialect->form_count + dialect->seed_count; i++) {
		*example = i < dialect->form_count ? dialect->forms[i]->shape
						   : dialect->seeds[i - dialect->form_count].shape;
		if (shape_same_operation(*example, shape))
			return true;
	}
	return false;
}

static char *spell_shape(const char *shape)
{
	static const char placeholders[] = "rupqbs#,";
	static const char *const words[] = { "R0", "UR0", "P0", "UP0", "B0", "SB0", "0x0", ", " };
	char *text = NULL;
	for (; *shape; shape++) {
		const char *known = strchr(placeholders, *shape);
		append_text(&text, "%.*s", known ? 3 : 1,
			    known ? words[known - placeholders] : shape);
	}
	return text;
}

static struct error *explain_shape(const struct dialect *dialect, const char *shape)
{
	const char *example;
	int length = (int)shape_operation(shape);
	if (!knows_operation(dialect, shape, &example))
		return error_new(ERR_CANNOT_ENCODE,
				 "sm_%u has no instruction %.*s; check its spelling", dialect->arch,
				 length, shape);
	autofree char *spelled = spell_shape(example);
	return error_new(ERR_CANNOT_ENCODE,
			 "no %.*s on sm_%u was found with these modifiers and operands; write it "
			 "as nvdisasm does, such as %s",
			 length, shape, dialect->arch, spelled);
}

static struct error *explain_value(const struct statement *statement,
				   const struct encoding *encoding)
{
	static const char *const reasons[] = {
		[MISFIT_UNCERTAIN] = "makes this another instruction; write it as nvdisasm does",
		[MISFIT_RANGE] =
			"does not fit this operand; check its range, alignment and precision",
		[MISFIT_TIED] =
			"shares its bits with an earlier operand; give that register or the next",
		[MISFIT_NOT_INTEGER] =
			"is a float, and this operand is an integer; give its bits in hex",
		[MISFIT_NAN] =
			"does not say which NaN it is; give all its bits in hex, as in 0x7fc00000",
		[MISFIT_SHORT_HEX] =
			"is hex in a float operand; give it in decimal, or all of its bits",
	};
	if (encoding->misfit == MISFIT_GUARD)
		return error_new(ERR_CANNOT_ENCODE, "this instruction %s",
				 !encoding->form->guard_kind ? "takes no guard"
				 : encoding->form->guard_kind == VALUE_PREDICATE
					 ? "takes a guard such as @P0"
					 : "takes a uniform guard, such as @UP0");
	return error_new(ERR_CANNOT_ENCODE, "%.*s %s", encoding->culprit->length,
			 statement->text + encoding->culprit->column, reasons[encoding->misfit]);
}

static word_t default_control(const struct form *form)
{
	return control_safe() & ~(form->may_wait ? 0 : WORD_MASK(WAIT_AT, BARRIER_COUNT));
}

static void encode(const struct dialect *dialect, struct statement *statement,
		   const struct instruction *instruction)
{
	struct encoding encoding = dialect_encode(dialect, instruction, statement->address);
	if (!encoding.form) {
		statement_fail(statement, instruction->column,
			       explain_shape(dialect, instruction->shape));
	} else if (encoding.misfit) {
		statement_fail(statement, encoding.culprit->column,
			       explain_value(statement, &encoding));
	} else {
		word_t control = statement->has_control
					 ? statement->control & ~WORD_MASK(REUSE_AT, REUSE_BITS)
					 : default_control(encoding.form);
		statement->word = control_settle((encoding.word & ~CONTROL_MASK) | control |
						 form_reuse_flags(encoding.form, instruction));
	}
}

/* nvdisasm gives some operand values a modifier of their own, so only the operands must agree. */
static bool reads_back(const struct dialect *dialect, const struct statement *statement,
		       const struct instruction *wanted, const char *text, uint64_t address)
{
	struct instruction seen;
	return instruction_read(text, &seen) &&
	       !strcmp(shape_operands(seen.shape), shape_operands(wanted->shape)) &&
	       shape_same_operation(seen.shape, wanted->shape) &&
	       form_same_values(dialect_encode(dialect, wanted, statement->address).form, wanted,
				statement->address, &seen, address);
}

static void verify_statement(const struct dialect *dialect, const struct source *source,
			     struct statement *statement, const char *text, uint64_t address)
{
	struct instruction wanted;
	if (!parse(source, statement, &wanted) ||
	    (text && reads_back(dialect, statement, &wanted, text, address)))
		return;
	statement_fail(statement, wanted.column,
		       text ? error_new(ERR_CANNOT_ENCODE,
					"nvdisasm reads the nearest encoding as '%s'; write that "
					"if you mean it",
					text)
			    : error_new(ERR_CANNOT_ENCODE, "nvdisasm rejects these operands or "
							   "control fields together; change one"));
}

static struct error *verify_batch(const struct dialect *dialect, const struct source *source,
				  struct statement *statements, size_t count)
{
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	autofree word_t *words = xcalloc(count, sizeof *words);
	for (size_t i = 0; i < count; i++)
		words[i] = statements[i].error || statements[i].is_raw ? word_plain(NOP_OPCODE)
								       : statements[i].word;
	/* Each becomes the index of its word among those that differ. */
	autofree size_t *places = repeats_find(words, count);
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		if (places[i] == i)
			words[places[i] = distinct++] = words[i];
		else
			places[i] = places[places[i]];
	}
	TRY(oracle_decode_anywhere(dialect->arch, words, distinct, &decoding));
	for (size_t i = 0; i < count; i++)
		verify_statement(dialect, source, &statements[i], decoding.texts[places[i]],
				 decoding.addresses[places[i]]);
	return NULL;
}

static struct error *verify(const struct dialect *dialect, struct source *source)
{
	enum { BATCH = 1 << 18 };
	for (size_t first = 0; first < source->count; first += BATCH)
		TRY(verify_batch(dialect, source, source->statements + first,
				 MIN(source->count - first, BATCH)));
	return NULL;
}

struct error *assemble(struct dialect *dialect, struct source *source,
		       const struct progress *progress)
{
	bool doubtful = source->count > TRUSTED_LINES;
	TRY(learn(dialect, source, progress, &doubtful));
	for (struct statement *statement = source->statements;
	     statement < source->statements + source->count; statement++) {
		struct instruction instruction;
		/* Which control fields an instruction allows is not learned. */
		doubtful |= statement->has_control;
		if (parse(source, statement, &instruction))
			encode(dialect, statement, &instruction);
	}
	return doubtful ? verify(dialect, source) : NULL;
}
