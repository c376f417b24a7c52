#include "sass/survey.h"

#include <search.h>

#include "sass/oracle.h"

enum { MODIFIERS_AT = 72, FIRST_FLIP = 52, TRIES = 12, OPCODE_COUNT = 2 << OPCODE_BITS };

static size_t opcode_of(word_t word)
{
	return word_get(word, 0, OPCODE_BITS) | word_get(word, UNIFORM_FORM_BIT, 1) << OPCODE_BITS;
}

/* True the first time that the shape's operation is offered with this opcode. */
static bool is_new(void **seen, word_t word, const char *shape)
{
	char *key = xasprintf("%zx %.*s", opcode_of(word), (int)shape_operation(shape), shape);
	bool fresh = *(char **)tsearch(key, seen, (__compar_fn_t)strcmp) == key;
	if (!fresh)
		free(key);
	return fresh;
}

static void add_flips(word_t word, word_t **words, size_t *count)
{
	for (int bit = FIRST_FLIP; bit < CONTROL_AT; bit++)
		*APPEND(*words, *count) = word ^ ONE_BIT(bit);
	for (int bit = MODIFIERS_AT; bit < UNIFORM_FORM_BIT - 1; bit++)
		*APPEND(*words, *count) = word ^ (word_t)3 << bit;
}

/*
 * Adds words with this opcode and pseudo-random modifiers. About a quarter of the modifier bits are
 * set, the same bits on every run.
 */
static void add_tries(size_t opcode, word_t **words, size_t *count)
{
	unsigned short state[3] = { 0, (unsigned short)opcode, 1 };
	word_t word = word_set(word_set(word_plain(0), 0, OPCODE_BITS, opcode), UNIFORM_FORM_BIT, 1,
			       opcode >> OPCODE_BITS);
	for (int i = 0; i < TRIES; i++) {
		long bits = nrand48(state);
		*APPEND(*words, *count) =
			word_set(word, MODIFIERS_AT, UNIFORM_FORM_BIT - MODIFIERS_AT,
				 (uint64_t)(bits & nrand48(state)));
	}
}

static size_t choose_words(const struct encoding_table *table, word_t **words)
{
	bool legal[OPCODE_COUNT] = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < table->seed_count; i++) {
		size_t opcode = opcode_of(table->seeds[i].word);
		if (!legal[opcode])
			add_flips(table->seeds[i].word, words, &count);
		legal[opcode] = true;
	}
	for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
		if (!legal[opcode])
			add_tries(opcode, words, &count);
	return count;
}

struct error *survey_opcodes(struct encoding_table *table, const struct progress *progress)
{
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	autofree word_t *words = NULL;
	void *seen = NULL;
	if (table->surveyed)
		return NULL;
	progress_say(progress, "learning sm_%u, once: looking for rare opcodes", table->arch);
	size_t count = choose_words(table, &words);
	TRY(oracle_decode_anywhere(table->arch, words, count, &decoding));
	for (size_t i = 0; i < table->seed_count; i++)
		is_new(&seen, table->seeds[i].word, table->seeds[i].shape);
	for (size_t i = 0; i < count; i++) {
		struct instruction instruction;
		if (instruction_read(decoding.texts[i], &instruction) &&
		    is_new(&seen, words[i], instruction.shape))
			encoding_table_add_seed(table, words[i], instruction.shape, ORIGIN_SWEEP);
	}
	tdestroy(seen, free);
	table->surveyed = table->unsaved = true;
	return NULL;
}
