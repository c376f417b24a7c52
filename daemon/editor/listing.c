#include "editor/listing.h"

#include <inttypes.h>

#include "base/text.h"
#include "editor/reading.h"

/* The index of the line that `line` branches to; SIZE_MAX if there is none. */
static size_t target_index(const struct listing *listing, const struct line *line)
{
	uint64_t address = line->target ? (uint64_t)line->target->integer : UINT64_MAX;
	bool inside = address % sizeof(word_t) == 0 && address / sizeof(word_t) < listing->count;
	return inside ? address / sizeof(word_t) : SIZE_MAX;
}

const struct line *listing_target(const struct listing *listing, const struct line *line)
{
	size_t index = target_index(listing, line);
	return index == SIZE_MAX ? NULL : &listing->lines[index];
}

bool listing_awaits(const struct listing *listing, const char *shape)
{
	for (size_t i = 0; i < listing->awaited_count; i++)
		if (shape_same_operation(listing->awaited[i], shape))
			return true;
	return false;
}

struct error *listing_make(uint32_t arch, const uint8_t *code, size_t size, struct listing *ret)
{
	return listing_remake(arch, code, size, NULL, ret);
}

struct error *listing_remake(uint32_t arch, const uint8_t *code, size_t size,
			     const struct listing *known, struct listing *ret)
{
	size_t count = size / sizeof(word_t);
	*ret = (struct listing){ xcalloc(count, sizeof *ret->lines), count };
	for (size_t i = 0; i < count; i++)
		ret->lines[i].word = word_load(code + i * sizeof(word_t));
	TRY(reading_fill(arch, known ? known : &(struct listing){ 0 }, ret));
	for (struct line *line = ret->lines; line < ret->lines + count; line++) {
		if (*line->instruction.shape &&
		    word_get(line->word, WRITE_BARRIER_AT, 3) != NO_BARRIER &&
		    !listing_awaits(ret, line->instruction.shape))
			*APPEND(ret->awaited, ret->awaited_count) = line->instruction.shape;
		size_t target = target_index(ret, line);
		if (target != SIZE_MAX)
			ret->lines[target].label = 1;
		else
			line->diverts =
				line->target && strcmp(line->instruction.shape, "BRA #") == 0;
	}
	for (unsigned i = 0, labels = 0; i < count; i++)
		if (ret->lines[i].label)
			ret->lines[i].label = ++labels;
	return NULL;
}

void listing_free(struct listing *listing)
{
	free(listing->lines);
	free(listing->awaited);
	decoding_free(&listing->decoding);
}

bool listing_starts_block(const struct listing *listing, size_t line)
{
	static const char *const leaving[] = { "BRA", "BRX", "BRXU", "JMX", "EXIT", "RET", "CALL" };
	const struct line *lines = listing->lines;
	for (size_t i = 0; line && i < ARRAY_SIZE(leaving); i++)
		if (shape_is(lines[line - 1].instruction.shape, leaving[i]))
			return true;
	return !line || lines[line].label;
}

static char *with_target(const struct line *line, const char *target)
{
	return xasprintf("%.*s%s%s", line->target->column, line->text, target,
			 line->text + line->target->column + line->target->length);
}

char *line_text_aimed_at(const struct line *line, uint64_t address)
{
	autofree char *number = xasprintf("0x%" PRIx64, address);
	return line->target ? with_target(line, number) : xstrdup(line->text);
}

char *listing_text(const struct listing *listing, const struct line *line)
{
	const struct line *target = listing_target(listing, line);
	autofree char *label = target ? xasprintf(LABEL_FORMAT, target->label) : NULL;
	if (label)
		return with_target(line, label);
	if (line->text)
		return xstrdup(line->text);
	autofree char *hex = hex_format(&line->word, sizeof line->word);
	return xasprintf(".raw %s", hex);
}
