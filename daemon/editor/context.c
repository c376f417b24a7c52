#include "editor/context.h"

#include "base/words.h"
#include "sass/assembler.h"
#include "sass/control.h"
#include "sass/encoding_tables.h"
#include "sass/seeds.h"

void context_inherit_control(const struct source *source, struct statement *statement, word_t old)
{
	struct instruction instruction;
	size_t column;
	if (statement->has_control)
		return;
	autofree struct error *err = source_parse(source, statement, &instruction, &column);
	statement->has_control = true;
	statement->control = old & CONTROL_MASK;
	/*
	 * Barriers guard registers, so an instruction without registers, such as a branch, may not
	 * set a barrier.
	 */
	if (!err && !strpbrk(shape_operands(instruction.shape), "ru") &&
	    !strstr(instruction.shape, "DEPBAR"))
		statement->control |=
			WORD_MASK(WRITE_BARRIER_AT, 3) | WORD_MASK(READ_BARRIER_AT, 3);
}

word_t context_nop_for(word_t word)
{
	word_t kept =
		WORD_MASK(STALL_AT, 4) | ONE_BIT(YIELD_AT) | WORD_MASK(WAIT_AT, BARRIER_COUNT);
	return (word_plain(NOP_OPCODE) & ~kept) | (word & kept);
}

static uint64_t key_of(word_t word, size_t index)
{
	return word_get(word, 0, OPCODE_BITS) << 32 | index;
}

/* The lines' keys in order: by opcode, and then by index. The caller frees them. */
static uint64_t *index_by_opcode(const struct listing *listing)
{
	uint64_t *keys = xcalloc(listing->count, sizeof *keys);
	for (size_t i = 0; i < listing->count; i++)
		keys[i] = key_of(listing->lines[i].word, i);
	qsort(keys, listing->count, sizeof *keys, compare_uint64);
	return keys;
}

/* The last line with the word's opcode at or before that index, or NULL. */
static const struct line *last_up_to(const struct listing *listing, const uint64_t *keys,
				     word_t word, size_t index)
{
	size_t end = 0;
	for (size_t high = listing->count; end < high;) {
		size_t middle = end + (high - end) / 2;
		if (keys[middle] <= key_of(word, index))
			end = middle + 1;
		else
			high = middle;
	}
	return end && keys[end - 1] >= key_of(word, 0) ? &listing->lines[(uint32_t)keys[end - 1]]
						       : NULL;
}

/*
 * Finds a line with the word's opcode: the line at `index`, else the closest line before it, else
 * the last in the listing.
 */
static const struct line *find_relative(const struct listing *listing, const uint64_t *keys,
					size_t index, word_t word)
{
	const struct line *before = last_up_to(listing, keys, word, index);
	return before ? before : last_up_to(listing, keys, word, listing->count);
}

/* Copies the encoding bits that no text shows from `relative`, a line with the same opcode. */
static struct error *inherit_hidden_bits(struct encoding_table *table, const struct line *relative,
					 const struct instruction *instruction,
					 struct statement *statement)
{
	if (!relative)
		return NULL;
	TRY(seeds_add_code(table, &relative->word, &relative->text, 1, ORIGIN_NEAR_COMPILER));
	const struct form_set *theirs = encoding_table_forms(table, relative->instruction.shape);
	if (!theirs)
		return NULL;
	word_t hidden = encoding_table_encode(table, instruction, statement->address).form->hidden &
			theirs->forms[0]->hidden;
	statement->word = (statement->word & ~hidden) | (relative->word & hidden);
	return NULL;
}

/*
 * Converts between slot offsets and positions. A branch target that is typed as a number is a
 * slot's offset, and becomes a position. A label in any other operand, such as a return address,
 * becomes a slot's offset.
 */
static void translate_addresses(const struct encoding_table *table, const struct slot_map *slot_map,
				struct instruction *instruction, struct statement *statement)
{
	struct encoding typed = encoding_table_encode(table, instruction, statement->address);
	const struct value *culprit = NULL;
	word_t word;
	for (size_t i = 0; i < instruction->value_count; i++) {
		struct value *value = &instruction->values[i];
		bool label = value->kind == VALUE_NUMBER && value->notation == NOTATION_LABEL;
		bool relative = typed.form->fields[i].format == FORMAT_RELATIVE;
		if (relative && !label)
			value->integer = slot_map_position(slot_map, value->integer);
		if (label && !relative &&
		    !slot_map_offset(slot_map, value->integer, &value->integer))
			culprit = value;
	}
	if (culprit || form_encode(typed.form, instruction, statement->address, &word, &culprit))
		statement_fail(statement, culprit->column,
			       error_new(ERR_CANNOT_ENCODE,
					 "this target is among inserted lines, or too "
					 "far away to encode; name another target"));
	else
		statement->word ^= typed.word ^ word;
}

static char *operation_of(const char *shape)
{
	return xstrndup(shape, shape_operation(shape));
}

/*
 * Teaches the encoding table the old lines whose operations occur in the source. A search for an
 * encoding starts from words of the same operation, so other lines are not worth learning.
 */
static struct error *learn_related(struct encoding_table *table, const struct linear_listing *old,
				   const struct source *source)
{
	CLEANUP(words_free) struct words operations = { 0 };
	autofree word_t *words = linear_listing_words(old);
	autofree const char **texts = xcalloc(old->listing.count, sizeof *texts);
	for (size_t i = 0; i < source->count; i++) {
		struct instruction instruction;
		size_t column;
		autofree struct error *err =
			source_parse(source, &source->statements[i], &instruction, &column);
		autofree char *name = err ? NULL : operation_of(instruction.shape);
		if (name && !words_have(&operations, name))
			words_add(&operations, "%s", name);
	}
	for (size_t i = 0; i < old->listing.count; i++) {
		autofree char *name = operation_of(old->listing.lines[i].instruction.shape);
		if (words_have(&operations, name))
			texts[i] = old->listing.lines[i].text;
	}
	return seeds_add_code(table, words, texts, old->listing.count, ORIGIN_NEAR_COMPILER);
}

struct error *context_assemble(const struct linear_listing *old, const struct slot_map *slot_map,
			       struct source *source, const size_t *near,
			       const struct progress *progress)
{
	CLEANUP(encoding_table_unlock) struct encoding_table *table = NULL;
	autofree uint64_t *keys = index_by_opcode(&old->listing);
	TRY(encoding_table_lock(old->arch, &table));
	TRY(seeds_plant(table, progress));
	TRY(learn_related(table, old, source));
	TRY(assemble(table, source, progress));
	for (size_t i = 0; i < source->count; i++) {
		struct statement *statement = &source->statements[i];
		struct instruction instruction;
		size_t column;
		autofree struct error *raw = source_parse(source, statement, &instruction, &column);
		if (raw || statement->error)
			continue;
		TRY(inherit_hidden_bits(
			table, find_relative(&old->listing, keys, near[i], statement->word),
			&instruction, statement));
		translate_addresses(table, slot_map, &instruction, statement);
	}
	return source_errors(source);
}
