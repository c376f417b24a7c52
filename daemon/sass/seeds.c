#include "sass/seeds.h"

#include <search.h>

#include "cubin/cubin.h"
#include "sass/cache.h"
#include "sass/oracle.h"
#include "sass/parallel.h"
#include "sass/samples.h"

/* True the first time that the shape is offered with this opcode. */
static bool is_new(void **seen, word_t word, const char *shape)
{
	char *key = xasprintf("%03x %s", (unsigned)word_get(word, 0, OPCODE_BITS), shape);
	bool fresh = *(char **)tsearch(key, seen, (__compar_fn_t)strcmp) == key;
	if (!fresh)
		free(key);
	return fresh;
}

/* Some opcodes are illegal, or print nothing, unless their modifiers have certain values. */
static struct error *sweep(struct encoding_table *table)
{
	static const uint32_t modifiers[] = { 0,	  0x00201000, 0x000e0a00,
					      0x078e1900, 0x00301800, 0x00100100 };
	autofree word_t *words = NULL;
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(modifiers); i++) {
		for (word_t opcode = 0; opcode < 1 << OPCODE_BITS; opcode++) {
			/* One set of modifiers gets register 63, to show whether UR63 is URZ. */
			word_t word = word_plain(opcode | (word_t)(i == 1 ? 63 : 0) << OPERANDS_AT |
						 (word_t)modifiers[i] << 64);
			*APPEND(words, count) = word;
			*APPEND(words, count) = word | ONE_BIT(UNIFORM_FORM_BIT);
		}
	}
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	TRY(oracle_decode_anywhere(table->arch, words, count, &decoding));
	void *seen = NULL;
	table->uniform_zero = 63;
	for (size_t i = 0; i < count; i++) {
		struct instruction instruction;
		if (!instruction_read(decoding.texts[i], &instruction))
			continue;
		if (strstr(decoding.texts[i], "UR63"))
			table->uniform_zero = 255;
		if (is_new(&seen, words[i], instruction.shape))
			encoding_table_add_seed(table, words[i], instruction.shape, ORIGIN_SWEEP);
	}
	tdestroy(seen, free);
	return NULL;
}

struct error *seeds_add_code(struct encoding_table *table, const word_t *words,
			     const char *const *texts, size_t count, enum origin origin)
{
	autofree word_t(*probes)[PROBE_SIZE] = NULL;
	size_t probe_count = 0;
	void *seen = NULL;
	for (size_t i = 0; i < count; i++) {
		struct instruction instruction;
		if (instruction_read(texts[i], &instruction) &&
		    !encoding_table_forms(table, instruction.shape) &&
		    is_new(&seen, words[i], instruction.shape))
			form_probe(word_plain(words[i]), *APPEND(probes, probe_count));
	}
	tdestroy(seen, free);
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	TRY(oracle_decode_anywhere(table->arch, (word_t *)probes, probe_count * PROBE_SIZE,
				   &decoding));
	for (size_t i = 0; i < probe_count; i++) {
		struct form form;
		if (!form_learn(probes[i][0], decoding.texts + i * PROBE_SIZE,
				decoding.addresses + i * PROBE_SIZE, table->uniform_zero, &form))
			continue;
		form.origin = origin;
		encoding_table_add_form(table, &form);
	}
	return NULL;
}

static struct error *learn_samples(struct encoding_table *table, const struct bytes *image)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	autofree word_t *words = NULL;
	size_t count = 0;
	TRY(cubin_parse(image, &cubin));
	for (const struct cubin_function *function = cubin.functions;
	     function < cubin.functions + cubin.function_count; function++)
		for (uint64_t at = 0; at < function->size; at += sizeof *words)
			*APPEND(words, count) = word_load(image->data + function->file_offset + at);
	TRY(oracle_decode_anywhere(table->arch, words, count, &decoding));
	return seeds_add_code(table, words, decoding.texts, count, ORIGIN_COMPILER);
}

struct planting {
	struct encoding_table *table;
	struct bytes samples;
};

static struct error *sweep_or_compile(void *context, size_t index)
{
	struct planting *planting = context;
	return index ? samples_compile(planting->table->arch, &planting->samples)
		     : sweep(planting->table);
}

static struct error *plant(struct encoding_table *table, const struct progress *progress)
{
	struct planting planting = { table };
	progress_say(
		progress,
		"learning sm_%u from nvdisasm, once: sweeping its opcodes and compiling samples",
		table->arch);
	struct error *err = parallel_run(sweep_or_compile, &planting, 2);
	if (!err && planting.samples.data)
		err = learn_samples(table, &planting.samples);
	bytes_free(&planting.samples);
	/* Drop the seeds: without the samples, the bits that no text shows would be guesses. */
	if (err) {
		table->seed_count = 0;
		table->unsaved = false;
	}
	return error_prefix(err, "cannot learn sm_%u: ", table->arch);
}

struct error *seeds_plant(struct encoding_table *table, const struct progress *progress)
{
	if (table->seed_count)
		return NULL;
	int lock = cache_lock(table, progress);
	struct error *err = table->seed_count ? NULL : plant(table, progress);
	cache_unlock(table, lock);
	return err;
}
