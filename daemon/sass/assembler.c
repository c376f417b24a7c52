#include "sass/assembler.h"

#include <search.h>

#include "sass/cache.h"
#include "sass/control.h"
#include "sass/oracle.h"
#include "sass/repeats.h"
#include "sass/search.h"
#include "sass/seeds.h"
#include "sass/survey.h"

/*
 * Up to this many lines of known forms skip the check by nvdisasm. For more lines, the check costs
 * little by comparison.
 */
enum { TRUSTED_LINES = 16 };
/*
 * A few instructions of a shape usually teach enough to encode the rest. Otherwise the next pass
 * continues with more.
 */
enum { WANTED_FORMS_PER_SHAPE = 64, MOST_PASSES = 4 };

/* Parses the statement. Returns false if it is raw, has failed before, or fails now. */
static bool parse(const struct source *source, struct statement *statement, struct instruction *ret)
{
	size_t column;
	if (statement->error || statement->is_raw)
		return false;
	struct error *err = source_parse(source, statement, ret, &column);
	if (!err && (strstr(ret->shape, "INVALID") || strchr(ret->shape, '?')))
		err = error_new(ERR_CANNOT_ENCODE,
				"INVALID and ? are how nvdisasm shows bits that have no meaning; "
				"write a valid modifier or operand there");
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

static size_t gather_wanted_forms(const struct encoding_table *table, struct source *source,
				  bool known_shapes_only, struct wanted_form **wanted_forms)
{
	void *tallies = NULL;
	size_t count = 0;
	for (struct statement *statement = source->statements;
	     statement < source->statements + source->count; statement++) {
		struct wanted_form wanted_form = { .address = statement->address };
		if (!parse(source, statement, &wanted_form.instruction))
			continue;
		struct encoding encoding =
			encoding_table_encode(table, &wanted_form.instruction, wanted_form.address);
		bool hopeful = encoding.misfit == MISFIT_UNCERTAIN ||
			       (encoding.misfit == MISFIT_RANGE && !known_shapes_only);
		if (hopeful &&
		    count_shape(&tallies, wanted_form.instruction.shape) <= WANTED_FORMS_PER_SHAPE)
			*APPEND(*wanted_forms, count) = wanted_form;
	}
	tdestroy(tallies, free);
	return count;
}

static struct error *search_in_passes(struct encoding_table *table, struct source *source,
				      const struct progress *progress)
{
	for (int pass = 0; pass < MOST_PASSES; pass++) {
		autofree struct wanted_form *wanted_forms = NULL;
		size_t count = gather_wanted_forms(table, source, pass > 0, &wanted_forms),
		       before = table->form_count;
		if (count)
			TRY(search_forms(table, wanted_forms, count, progress));
		if (table->form_count == before)
			break;
	}
	return NULL;
}

static bool lacks_a_shape(const struct encoding_table *table, struct source *source)
{
	autofree struct wanted_form *wanted_forms = NULL;
	size_t count = gather_wanted_forms(table, source, false, &wanted_forms);
	for (size_t i = 0; i < count; i++)
		if (!encoding_table_forms(table, wanted_forms[i].instruction.shape))
			return true;
	return false;
}

/*
 * A search from the seeds finds most shapes. survey_opcodes() takes seconds, so it runs only if a
 * shape is still missing.
 */
static struct error *search_widely(struct encoding_table *table, struct source *source,
				   const struct progress *progress)
{
	TRY(search_in_passes(table, source, progress));
	if (table->surveyed || !lacks_a_shape(table, source))
		return NULL;
	TRY(survey_opcodes(table, progress));
	return search_in_passes(table, source, progress);
}

static struct error *learn(struct encoding_table *table, struct source *source,
			   const struct progress *progress, bool *learned)
{
	autofree struct wanted_form *wanted_forms = NULL;
	TRY(seeds_plant(table, progress));
	if (!gather_wanted_forms(table, source, false, &wanted_forms))
		return NULL;
	size_t before = table->form_count;
	int lock = cache_lock(table, progress);
	struct error *err = search_widely(table, source, progress);
	cache_unlock(table, lock);
	*learned |= table->form_count > before;
	return err;
}

static bool knows_operation(const struct encoding_table *table, const char *shape,
			    const char **example)
{
	for (size_t i = 0; i < table->form_count + table->seed_count; i++) {
		*example = i < table->form_count ? table->forms[i]->shape
						 : table->seeds[i - table->form_count].shape;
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

static struct error *explain_shape(const struct encoding_table *table, const char *shape)
{
	const char *example;
	int length = (int)shape_operation(shape);
	if (!knows_operation(table, shape, &example))
		return error_new(ERR_CANNOT_ENCODE,
				 "sm_%u has no instruction %.*s; check its spelling", table->arch,
				 length, shape);
	autofree char *spelled = spell_shape(example);
	return error_new(ERR_CANNOT_ENCODE,
			 "no %.*s on sm_%u was found with these modifiers and operands; write it "
			 "as nvdisasm does, such as %s",
			 length, shape, table->arch, spelled);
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

static void encode(const struct encoding_table *table, struct statement *statement,
		   const struct instruction *instruction)
{
	struct encoding encoding = encoding_table_encode(table, instruction, statement->address);
	if (!encoding.form) {
		statement_fail(statement, instruction->column,
			       explain_shape(table, instruction->shape));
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
static bool reads_back(const struct encoding_table *table, const struct statement *statement,
		       const struct instruction *wanted, const char *text, uint64_t address)
{
	struct instruction seen;
	return instruction_read(text, &seen) &&
	       !strcmp(shape_operands(seen.shape), shape_operands(wanted->shape)) &&
	       shape_same_operation(seen.shape, wanted->shape) &&
	       form_same_values(encoding_table_encode(table, wanted, statement->address).form,
				wanted, statement->address, &seen, address);
}

static void verify_statement(const struct encoding_table *table, const struct source *source,
			     struct statement *statement, const char *text, uint64_t address)
{
	struct instruction wanted;
	if (!parse(source, statement, &wanted) ||
	    (text && reads_back(table, statement, &wanted, text, address)))
		return;
	statement_fail(statement, wanted.column,
		       text ? error_new(ERR_CANNOT_ENCODE,
					"nvdisasm reads the nearest encoding as '%s'; write that "
					"if you mean it",
					text)
			    : error_new(ERR_CANNOT_ENCODE, "nvdisasm rejects these operands or "
							   "control fields together; change one"));
}

static struct error *verify_batch(const struct encoding_table *table, const struct source *source,
				  struct statement *statements, size_t count)
{
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	autofree word_t *words = xcalloc(count, sizeof *words);
	for (size_t i = 0; i < count; i++)
		words[i] = statements[i].error || statements[i].is_raw ? word_plain(NOP_OPCODE)
								       : statements[i].word;
	/* Each entry of `places` becomes the index of its word among the distinct words. */
	autofree size_t *places = repeats_find(words, count);
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		if (places[i] == i)
			words[places[i] = distinct++] = words[i];
		else
			places[i] = places[places[i]];
	}
	TRY(oracle_decode_anywhere(table->arch, words, distinct, &decoding));
	for (size_t i = 0; i < count; i++)
		verify_statement(table, source, &statements[i], decoding.texts[places[i]],
				 decoding.addresses[places[i]]);
	return NULL;
}

static struct error *verify(const struct encoding_table *table, struct source *source)
{
	enum { BATCH = 1 << 18 };
	for (size_t first = 0; first < source->count; first += BATCH)
		TRY(verify_batch(table, source, source->statements + first,
				 MIN(source->count - first, BATCH)));
	return NULL;
}

struct error *assemble(struct encoding_table *table, struct source *source,
		       const struct progress *progress)
{
	bool doubtful = source->count > TRUSTED_LINES;
	TRY(learn(table, source, progress, &doubtful));
	for (struct statement *statement = source->statements;
	     statement < source->statements + source->count; statement++) {
		struct instruction instruction;
		/*
		 * The table does not record which control fields an instruction allows, so nvdisasm
		 * must check any that the user gives.
		 */
		doubtful |= statement->has_control;
		if (parse(source, statement, &instruction))
			encode(table, statement, &instruction);
	}
	return doubtful ? verify(table, source) : NULL;
}
