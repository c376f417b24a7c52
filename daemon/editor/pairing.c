#include "editor/pairing.h"

#include <ctype.h>

#include "editor/aim.h"
#include "editor/align.h"

/* What two lines must share, from the best evidence to the weakest. */
enum evidence { OFFSET_AND_TEXT, TEXT, OFFSET, OPERATION, ORDER };

struct traits {
	char *text;
	uint64_t offset;
	bool has_offset, has_moved;
	const char *shape;
};

struct side {
	struct traits *lines;
	size_t count;
};

static void side_free(struct side *side)
{
	for (size_t i = 0; i < side->count; i++)
		free(side->lines[i].text);
	free(side->lines);
}

static char *normalized_text(const char *text, const struct value *target)
{
	char *out = xstrdup(text), *end = out;
	for (size_t i = 0; out[i]; i++)
		if (!strchr(" \t;", out[i]) && !(target && i - target->column < target->length))
			*end++ = (char)toupper((unsigned char)out[i]);
	*end = 0;
	return out;
}

static char *key_of(const struct traits *line, enum evidence evidence)
{
	bool by_offset = evidence == OFFSET_AND_TEXT || evidence == OFFSET;
	if (line->has_moved || (by_offset && !line->has_offset))
		return NULL;
	if (evidence == OPERATION)
		return xstrndup(line->shape, shape_operation(line->shape));
	return xasprintf("%zx %s", by_offset ? line->offset : 0,
			 evidence <= TEXT ? line->text : "");
}

static void align_by(const struct side *old, const struct side *fresh, enum evidence evidence,
		     size_t *partners)
{
	CLEANUP(keys_free) struct keys old_keys = { 0 };
	CLEANUP(keys_free) struct keys keys = { 0 };
	for (size_t i = 0; i < old->count; i++)
		*APPEND(old_keys.items, old_keys.count) = key_of(&old->lines[i], evidence);
	for (size_t i = 0; i < fresh->count; i++)
		*APPEND(keys.items, keys.count) = key_of(&fresh->lines[i], evidence);
	align(&old_keys, &keys, partners);
}

static bool ends_block(const struct line *line)
{
	const char *shape = line->instruction.shape;
	return line->target || is_rooted(&line->instruction) || shape_is(shape, "CALL") ||
	       shape_is(shape, "RET");
}

/* An old line that has not been kept in its place, and so may have moved within its block. */
struct stray {
	size_t block;
	const char *text;
	size_t line;
	/*
	 * How many strays with this block and text are paired. Only the first of them keeps the
	 * count.
	 */
	size_t taken;
};

struct strays {
	size_t *blocks;	     /* for each old line: its block's first line; NOWHERE for a branch */
	struct stray *items; /* sorted */
	size_t count, line_count;
};

static void strays_free(struct strays *strays)
{
	free(strays->blocks);
	free(strays->items);
}

static int compare_kinds(const struct stray *a, const struct stray *b)
{
	return a->block != b->block ? (a->block > b->block) - (a->block < b->block)
				    : strcmp(a->text, b->text);
}

static int compare_strays(const void *one, const void *other)
{
	const struct stray *a = one, *b = other;
	int order = compare_kinds(a, b);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

static struct strays list_strays(const struct listing *listing, const struct side *old,
				 const size_t *partners, size_t partner_count)
{
	struct strays strays = { xcalloc(old->count, sizeof *strays.blocks),
				 xcalloc(old->count, sizeof *strays.items), 0, old->count };
	autofree bool *kept = xcalloc(old->count, sizeof *kept);
	for (size_t i = 0; i < partner_count; i++)
		if (partners[i] != NOWHERE)
			kept[partners[i]] = true;
	for (size_t i = 0, block = NOWHERE; i < old->count; i++) {
		if (ends_block(&listing->lines[i]))
			block = NOWHERE;
		else if (block == NOWHERE || listing->lines[i].label)
			block = i;
		strays.blocks[i] = block;
		if (!kept[i] && block != NOWHERE)
			strays.items[strays.count++] =
				(struct stray){ block, old->lines[i].text, i };
	}
	qsort(strays.items, strays.count, sizeof *strays.items, compare_strays);
	return strays;
}

/*
 * Takes the first unpaired stray with that text in the block of the old line `neighbour`. Returns
 * the stray's line, or NOWHERE.
 */
static size_t take_stray(struct strays *strays, size_t neighbour, const char *text)
{
	if (neighbour >= strays->line_count)
		return NOWHERE;
	struct stray wanted = { strays->blocks[neighbour], text };
	size_t first = 0;
	for (size_t high = strays->count; first < high;) {
		size_t middle = first + (high - first) / 2;
		if (compare_kinds(&strays->items[middle], &wanted) < 0)
			first = middle + 1;
		else
			high = middle;
	}
	size_t next = first < strays->count ? first + strays->items[first].taken : first;
	if (next >= strays->count || compare_kinds(&strays->items[next], &wanted))
		return NOWHERE;
	strays->items[first].taken++;
	return strays->items[next].line;
}

static void note_kept_and_moved(const struct listing *listing, struct side *old, struct side *fresh,
				const size_t *partners, struct typed *typed)
{
	CLEANUP(strays_free)
	struct strays strays = list_strays(listing, old, partners, fresh->count);
	for (size_t i = 0, last_kept = NOWHERE; i < fresh->count; i++) {
		bool kept = partners[i] != NOWHERE;
		size_t origin =
			kept ? partners[i] : take_stray(&strays, last_kept, fresh->lines[i].text);
		if (origin == NOWHERE)
			origin = take_stray(&strays, last_kept + 1, fresh->lines[i].text);
		typed[i].origin = origin;
		if (origin == NOWHERE)
			continue;
		typed[i].fate = kept ? LINE_KEPT : LINE_MOVED;
		old->lines[origin].has_moved = fresh->lines[i].has_moved = !kept;
		last_kept = kept ? origin : last_kept;
	}
}

static struct traits read_statement(const struct source *source, const struct statement *statement,
				    struct typed *typed)
{
	struct instruction *instruction = &typed->instruction;
	size_t column;
	autofree struct error *err = source_parse(source, statement, instruction, &column);
	if (err)
		*instruction = (struct instruction){ 0 };
	for (size_t i = 0; i < instruction->value_count; i++)
		if (instruction->values[i].kind == VALUE_NUMBER &&
		    instruction->values[i].notation == NOTATION_LABEL)
			typed->label = &instruction->values[i];
	return (struct traits){ normalized_text(statement->text, typed->label),
				statement->noted_address, statement->has_noted_address,
				.shape = instruction->shape };
}

struct typed *pair_lines(const struct linear_listing *old, struct source *source)
{
	size_t old_count = old->listing.count;
	CLEANUP(side_free)
	struct side before = { xcalloc(old_count, sizeof *before.lines), old_count };
	CLEANUP(side_free)
	struct side after = { xcalloc(source->count, sizeof *after.lines), source->count };
	struct typed *typed = xcalloc(source->count, sizeof *typed);
	autofree size_t *partners = xcalloc(source->count, sizeof *partners);
	source_place(source, 0, false);
	for (size_t i = 0; i < old->listing.count; i++) {
		const struct line *line = &old->listing.lines[i];
		autofree char *raw = line->text ? NULL : listing_text(&old->listing, line);
		char *text =
			normalized_text(raw ? raw : line->text,
					listing_target(&old->listing, line) ? line->target : NULL);
		before.lines[i] = (struct traits){ text, linear_listing_offset(old, i),
						   old->slot_map.line_slots[i].own,
						   .shape = line->instruction.shape };
	}
	for (size_t i = 0; i < source->count; i++) {
		after.lines[i] = read_statement(source, &source->statements[i], &typed[i]);
		partners[i] = NOWHERE;
	}
	align_by(&before, &after, OFFSET_AND_TEXT, partners);
	align_by(&before, &after, TEXT, partners);
	note_kept_and_moved(&old->listing, &before, &after, partners, typed);
	for (enum evidence evidence = OFFSET; evidence <= ORDER; evidence++)
		align_by(&before, &after, evidence, partners);
	for (size_t i = 0; i < source->count; i++) {
		if (typed[i].fate == LINE_NEW && partners[i] != NOWHERE) {
			typed[i].fate = LINE_EDITED;
			typed[i].origin = partners[i];
		}
	}
	return typed;
}
