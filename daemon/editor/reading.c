/*
 * A word's text is the same at any address, except for a PC-relative value. That value is found by
 * disassembling two copies of the word, between which it differs.
 */
#include "editor/reading.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "sass/repeats.h"

/*
 * Up to this many words, disassembling each twice costs less than a second run of nvdisasm on a
 * sample.
 */
enum { FEW_WORDS = 1000 };

struct reading {
	uint32_t arch;
	struct listing *listing;
	struct decoding once, twice; /* these hold the lines' texts until keep_texts() */
};

struct indices {
	size_t *items, count;
};

static void reading_free(struct reading *reading)
{
	decoding_free(&reading->once);
	decoding_free(&reading->twice);
}

static void indices_free(struct indices *indices)
{
	free(indices->items);
}

/* Makes a value the target of the line at `index`, whose text is that for the address `from`. */
static void set_target(struct line *line, size_t index, size_t value, uint64_t from)
{
	struct value *target = &line->instruction.values[value];
	target->integer = (int64_t)((uint64_t)target->integer - from + index * sizeof(word_t));
	line->target = target;
}

static size_t target_value(const struct line *line)
{
	return (size_t)(line->target - line->instruction.values);
}

static struct error *decode(struct reading *reading, const struct indices *lines, size_t copies,
			    struct decoding *ret)
{
	autofree word_t *words = xcalloc(copies * lines->count, sizeof *words);
	for (size_t i = 0; i < copies * lines->count; i++)
		words[i] = reading->listing->lines[lines->items[i / copies]].word;
	return oracle_decode_anywhere(reading->arch, words, copies * lines->count, ret);
}

static void set_text(struct line *line, const char *text)
{
	line->text = text;
	instruction_read(text, &line->instruction);
}

static struct error *read_twice(struct reading *reading, const struct indices *lines)
{
	TRY(decode(reading, lines, 2, &reading->twice));
	for (size_t i = 0; i < lines->count; i++) {
		struct line *line = &reading->listing->lines[lines->items[i]];
		struct instruction copy;
		set_text(line, reading->twice.texts[2 * i]);
		instruction_read(reading->twice.texts[2 * i + 1], &copy);
		for (size_t v = MIN(copy.value_count, line->instruction.value_count);
		     v-- && !line->target;)
			if (copy.values[v].integer != line->instruction.values[v].integer)
				set_target(line, lines->items[i], v,
					   reading->twice.addresses[2 * i]);
	}
	return NULL;
}

static int compare_kinds(const void *one, const void *other)
{
	const struct line *a = one, *b = other;
	int order = (int)word_get(a->word, 0, OPCODE_BITS) - (int)word_get(b->word, 0, OPCODE_BITS);
	return order ? order : strcmp(a->instruction.shape, b->instruction.shape);
}

static void keep_line(void *line)
{
	(void)line;
}

/*
 * Disassembles each word once. The first line of each opcode and shape is then read twice, which
 * shows the PC-relative value of all such lines.
 */
static struct error *read_once(struct reading *reading, const struct indices *lines)
{
	CLEANUP(indices_free) struct indices sample = { 0 };
	autofree const struct line **models = xcalloc(lines->count, sizeof(struct line *));
	void *kinds = NULL;
	TRY(decode(reading, lines, 1, &reading->once));
	for (size_t i = 0; i < lines->count; i++) {
		struct line *line = &reading->listing->lines[lines->items[i]];
		set_text(line, reading->once.texts[i]);
		if (!strchr(line->instruction.shape, VALUE_NUMBER))
			continue;
		const struct line *first = *(struct line **)tsearch(line, &kinds, compare_kinds);
		if (first == line)
			*APPEND(sample.items, sample.count) = lines->items[i];
		else
			models[i] = first;
	}
	tdestroy(kinds, keep_line);
	TRY(read_twice(reading, &sample));
	for (size_t i = 0; i < lines->count; i++)
		if (models[i] && models[i]->target)
			set_target(&reading->listing->lines[lines->items[i]], lines->items[i],
				   target_value(models[i]), reading->once.addresses[i]);
	return NULL;
}

static void copy_line(const struct listing *from, size_t model, struct listing *to, size_t index)
{
	const struct line *original = &from->lines[model];
	struct line *line = &to->lines[index];
	*line = (struct line){ original->word, original->text, original->instruction };
	if (original->target)
		set_target(line, index, target_value(original), model * sizeof(word_t));
}

static void write_text(FILE *stream, const struct line *line)
{
	const struct value *target = line->target;
	if (!target) {
		fputs(line->text, stream);
		return;
	}
	bool negative = target->integer < 0;
	fprintf(stream, "%.*s%s0x%" PRIx64 "%s", target->column, line->text, negative ? "-" : "",
		negative ? -(uint64_t)target->integer : (uint64_t)target->integer,
		line->text + target->column + target->length);
}

/* Gives the listing its own texts, with each target as nvdisasm prints it at that line's place. */
static void keep_texts(struct listing *listing)
{
	struct decoding *decoding = &listing->decoding;
	char **storage = APPEND(decoding->storage, decoding->storage_count);
	size_t size;
	FILE *stream = open_memstream(storage, &size);
	for (size_t i = 0; stream && i < listing->count; i++) {
		if (listing->lines[i].text)
			write_text(stream, &listing->lines[i]);
		fputc(0, stream);
	}
	if (!stream || fclose(stream))
		abort();
	decoding->texts = xcalloc(listing->count, sizeof *decoding->texts);
	const char *text = *storage;
	for (size_t i = 0; i < listing->count; i++, text += strlen(text) + 1) {
		struct line *line = &listing->lines[i];
		if (line->text)
			line->text = decoding->texts[i] = text;
		if (line->target)
			instruction_read(text, &line->instruction);
	}
}

/*
 * Runs repeats_find() on the words of `one`, followed by those of `other`. The caller frees the
 * result.
 */
static size_t *find_repeats(const struct listing *one, const struct listing *other)
{
	size_t count = one->count + other->count;
	autofree word_t *words = xcalloc(count, sizeof *words);
	for (size_t i = 0; i < count; i++)
		words[i] = i < one->count ? one->lines[i].word : other->lines[i - one->count].word;
	return repeats_find(words, count);
}

struct error *reading_fill(uint32_t arch, const struct listing *known, struct listing *listing)
{
	CLEANUP(reading_free) struct reading reading = { arch, listing };
	CLEANUP(indices_free) struct indices fresh = { 0 };
	autofree size_t *firsts = find_repeats(known, listing);
	for (size_t i = 0; i < listing->count; i++)
		if (firsts[known->count + i] == known->count + i)
			*APPEND(fresh.items, fresh.count) = i;
	TRY(fresh.count <= FEW_WORDS ? read_twice(&reading, &fresh) : read_once(&reading, &fresh));
	for (size_t i = 0; i < listing->count; i++) {
		size_t first = firsts[known->count + i];
		if (first < known->count)
			copy_line(known, first, listing, i);
		else if (first - known->count != i)
			copy_line(listing, first - known->count, listing, i);
	}
	keep_texts(listing);
	return NULL;
}
