#include "editor/revise.h"

#include <inttypes.h>
#include <stdio.h>

#include "editor/aim.h"
#include "editor/context.h"
#include "editor/flow.h"
#include "editor/pairing.h"
#include "editor/timing.h"
#include "editor/wholeness.h"
#include "sass/control.h"
#include "sass/descriptor.h"

/* A line of the new linear listing: a statement, or a NOP that keeps the timing safe. */
struct row {
	const struct typed *typed; /* NULL for such a NOP */
	size_t origin;
	word_t word; /* of a statement, only the control fields at first */
	bool changed;
};

struct reviser {
	const struct linear_listing *old;
	struct source source;
	struct typed *typed;
	bool *survives; /* by old line */
	struct row *rows;
	size_t count;
	/*
	 * For each statement, and for the end of the text: the row to which a label before it
	 * leads.
	 */
	size_t *entries;
	size_t padding;	 /* the index at which the old listing's padding starts */
	size_t next_old; /* the old lines before this index are accounted for */
	word_t owed;	 /* waits for the barriers that the last new line has set */
};

static void reviser_free(struct reviser *reviser)
{
	source_free(&reviser->source);
	free(reviser->typed);
	free(reviser->survives);
	free(reviser->rows);
	free(reviser->entries);
}

static void add_row(struct reviser *reviser, struct row row)
{
	*APPEND(reviser->rows, reviser->count) = row;
}

static void add_pause(struct reviser *reviser)
{
	add_row(reviser,
		(struct row){ NULL, NOWHERE, word_plain(NOP_OPCODE) | reviser->owed, true });
	reviser->owed = 0;
}

/*
 * Adds rows for the deleted old lines before `end`. A deleted instruction leaves a NOP with its
 * timing, but the lines from `filler` on stay as they are. Returns the row of the first deleted
 * line that had a label, or NOWHERE.
 */
static size_t add_deleted(struct reviser *reviser, size_t end, size_t filler)
{
	const struct listing *listing = &reviser->old->listing;
	size_t labelled = NOWHERE;
	for (size_t i = reviser->next_old; i < end; i++) {
		const struct line *line = &listing->lines[i];
		bool padding = i >= filler;
		if (reviser->survives[i] || !reviser->old->slot_map.line_slots[i].own ||
		    (!padding && shape_is(line->instruction.shape, "NOP")))
			continue;
		if (line->label && labelled == NOWHERE)
			labelled = reviser->count;
		add_row(reviser,
			(struct row){ NULL, i, padding ? line->word : context_nop_for(line->word),
				      !padding });
	}
	reviser->next_old = end + 1;
	return labelled;
}

static bool follows_too_soon(const struct reviser *reviser, const struct instruction *instruction)
{
	uint64_t cycles = 0;
	for (size_t i = reviser->count; i--;) {
		const struct row *row = &reviser->rows[i];
		cycles += MAX(word_get(row->word, STALL_AT, 4), 1);
		if (cycles >= LONGEST_STALL)
			break;
		if (row->typed && timing_depends(&row->typed->instruction, instruction))
			return true;
	}
	return false;
}

static bool is_kept(const struct typed *typed)
{
	return typed->fate == LINE_KEPT || typed->fate == LINE_MOVED;
}

static word_t with_control(word_t word, word_t control)
{
	const word_t fields = WORD_MASK(STALL_AT, REUSE_AT - STALL_AT);
	return (word ^ control) & fields ? control_settle((word & ~fields) | (control & fields))
					 : word;
}

static void add_statement(struct reviser *reviser, size_t index)
{
	const struct typed *typed = &reviser->typed[index];
	struct statement *statement = &reviser->source.statements[index];
	const struct listing *listing = &reviser->old->listing;
	bool needs_timing = typed->fate == LINE_NEW && !statement->has_control;
	size_t labelled = NOWHERE;
	if (reviser->owed && !needs_timing)
		add_pause(reviser);
	if (typed->fate == LINE_KEPT || typed->fate == LINE_EDITED)
		labelled = add_deleted(reviser, typed->origin, reviser->padding);
	reviser->entries[index] = MIN(labelled, reviser->count);
	if (needs_timing) {
		if (follows_too_soon(reviser, &typed->instruction))
			add_pause(reviser);
		statement->control = timing_safe_control(listing, &typed->instruction);
		statement->has_control = true;
		reviser->owed = timing_waits_for(statement->control);
	}
	word_t old = typed->origin == NOWHERE ? 0 : listing->lines[typed->origin].word;
	if (!is_kept(typed))
		context_inherit_control(&reviser->source, statement, old);
	word_t word = statement->has_control ? with_control(old, statement->control) : old;
	statement->address = reviser->count * sizeof word;
	add_row(reviser, (struct row){ typed, typed->origin, word,
				       typed->fate != LINE_KEPT || word != old });
}

static void make_rows(struct reviser *reviser)
{
	struct source *source = &reviser->source;
	reviser->padding = flow_padding(&reviser->old->listing);
	reviser->survives = xcalloc(reviser->old->listing.count, sizeof *reviser->survives);
	reviser->entries = xcalloc(source->count + 1, sizeof *reviser->entries);
	for (size_t i = 0; i < source->count; i++)
		if (reviser->typed[i].origin != NOWHERE)
			reviser->survives[reviser->typed[i].origin] = true;
	for (size_t i = 0; i < source->count; i++)
		add_statement(reviser, i);
	if (reviser->owed)
		add_pause(reviser);
	reviser->entries[source->count] = reviser->count;
	add_deleted(reviser, reviser->old->listing.count, flow_end(&reviser->old->listing));
	for (struct label *label = source->labels; label < source->labels + source->label_count;
	     label++) {
		label->address = reviser->entries[label->statement] * sizeof(word_t);
		label->statement = SIZE_MAX;
	}
}

static size_t target_of(const struct reviser *reviser, const struct typed *typed)
{
	if (!typed || !typed->label)
		return NOWHERE;
	if (is_kept(typed) && counts_from_start(&typed->instruction))
		return 0;
	return reviser->entries[(size_t)typed->label->integer / sizeof(word_t)];
}

/*
 * Marks the old lines that change slots. A moved line takes a slot among the lines that it passed,
 * and those lines shift by one.
 */
static bool *find_shifted(const struct reviser *reviser)
{
	size_t old_count = reviser->old->listing.count;
	bool *shifted = xcalloc(old_count, sizeof *shifted);
	autofree size_t *ends = xcalloc(old_count, sizeof *ends); /* by the first line passed */
	for (size_t i = 0, near = 0; i < reviser->count; i++) {
		const struct row *row = &reviser->rows[i];
		size_t first = MIN(row->origin, near);
		if (row->typed && row->typed->fate == LINE_MOVED)
			ends[first] = MAX(ends[first], MAX(row->origin + 1, near));
		else if (row->origin != NOWHERE)
			near = row->origin + 1;
	}
	for (size_t i = 0, end = 0; i < old_count; i++) {
		end = MAX(end, ends[i]);
		shifted[i] = i < end;
	}
	return shifted;
}

static struct slot_map place_rows(const struct reviser *reviser)
{
	autofree struct pending_line *pending_lines =
		xcalloc(reviser->count, sizeof *pending_lines);
	autofree bool *shifted = find_shifted(reviser);
	for (size_t i = 0; i < reviser->count; i++) {
		const struct row *row = &reviser->rows[i];
		bool has_slot = row->origin != NOWHERE && !shifted[row->origin];
		pending_lines[i] = (struct pending_line){
			has_slot ? reviser->old->slot_map.line_slots[row->origin]
				 : (struct line_slot){ NOWHERE },
			target_of(reviser, row->typed), row->changed
		};
		if (!row->typed)
			continue;
		const struct instruction *instruction = &row->typed->instruction;
		bool diverts =
			row->origin != NOWHERE && reviser->old->listing.lines[row->origin].diverts;
		/* BSSY reaches 2 GiB, and an annex may be farther off. A fence differs between a
		 * file and a process, so a patch that leaves it alone suits both. */
		pending_lines[i].stays = is_rooted(instruction) ||
					 shape_is(instruction->shape, "BSSY") ||
					 shape_is(instruction->shape, "MEMBAR") || diverts;
		pending_lines[i].calls = shape_is(instruction->shape, "CALL") || diverts;
	}
	return slot_map_make(pending_lines, reviser->count, reviser->old->slot_map.slot_count);
}

/* Assembles the statements that are not kept. Errors in kept statements are reported too. */
static struct error *assemble_changed(struct reviser *reviser, const struct slot_map *slot_map,
				      const struct progress *progress, word_t *words)
{
	struct source part = reviser->source;
	autofree struct statement *statements = part.statements =
		xcalloc(part.count, sizeof *statements);
	autofree size_t *near = xcalloc(part.count, sizeof *near);
	part.count = 0;
	for (size_t i = 0, last = 0; i < reviser->source.count; i++) {
		struct statement *statement = &reviser->source.statements[i];
		last = reviser->typed[i].origin == NOWHERE ? last : reviser->typed[i].origin;
		if (is_kept(&reviser->typed[i]) && !statement->error)
			continue;
		near[part.count] = last;
		statements[part.count++] = *statement;
		statement->error = NULL;
	}
	struct error *err =
		part.count ? context_assemble(reviser->old, slot_map, &part, near, progress) : NULL;
	for (size_t i = 0; i < part.count; i++) {
		words[statements[i].address / sizeof *words] = statements[i].word;
		free(statements[i].error);
	}
	return err;
}

static struct error *encode_rows(struct reviser *reviser, const struct slot_map *slot_map,
				 const struct progress *progress, word_t *words)
{
	const struct linear_listing *old = reviser->old;
	for (size_t i = 0; i < reviser->count; i++) {
		const struct row *row = &reviser->rows[i];
		const struct line *line =
			row->typed && is_kept(row->typed) ? &old->listing.lines[row->origin] : NULL;
		words[i] = row->word;
		if (!line || !line->target)
			continue;
		int64_t position = (int64_t)(target_of(reviser, row->typed) * sizeof *words);
		word_t aimed;
		if (!row->typed->label &&
		    slot_map_offset(&old->slot_map, line->target->integer, &position))
			position = slot_map_position(slot_map, position);
		TRY(aim_line(old->arch, &old->listing, row->origin,
			     position - (int64_t)(i * sizeof *words), &aimed));
		words[i] ^= line->word ^ aimed;
	}
	return assemble_changed(reviser, slot_map, progress, words);
}

/*
 * A truncated text fails in many ways, such as by a missing label. This adds the truncation to the
 * error as its likely cause.
 */
static struct error *explain_if_short(const struct reviser *reviser, struct error *err)
{
	size_t end = reviser->entries[reviser->source.count];
	if (!err || end == reviser->count || !reviser->rows[end].changed)
		return err;
	return error_prefix(err,
			    "the text lacks the kernel's lines from +0x%" PRIx64
			    " on, so it may have been cut off: ",
			    linear_listing_offset(reviser->old, reviser->rows[end].origin));
}

struct error *revise(struct revision *revision, const char *text, const struct progress *progress)
{
	CLEANUP(reviser_free) struct reviser reviser = { &revision->old };
	if (revision->probe)
		return error_new(ERR_OVERLAP,
				 "patch %u is a probe in this kernel, whose instruction the "
				 "listing lacks; revert it, edit, and probe again",
				 revision->probe);
	source_read(text, &reviser.source);
	TRY(wholeness_check_source(&reviser.source, revision->arch));
	descriptors_name(revision->arch, &reviser.source, 0);
	reviser.typed = pair_lines(&revision->old, &reviser.source);
	make_rows(&reviser);
	struct slot_map slot_map = revision->changed.slot_map = place_rows(&reviser);
	autofree word_t *words = xcalloc(reviser.count, sizeof *words);
	TRY(explain_if_short(&reviser, encode_rows(&reviser, &slot_map, progress, words)));
	revision->origins = xcalloc(reviser.count, sizeof *revision->origins);
	for (size_t i = 0; i < reviser.count; i++)
		revision->origins[i] = reviser.rows[i].origin;
	TRY(revision_change(revision, words, slot_map));
	return wholeness_check_end(revision, reviser.entries[reviser.source.count]);
}

char *listing_with_insertion(const struct linear_listing *linear, size_t index, const char *text)
{
	char *out = NULL;
	size_t size;
	FILE *stream = open_memstream(&out, &size);
	for (size_t i = 0; stream && i < linear->listing.count; i++) {
		const struct line *line = &linear->listing.lines[i];
		autofree char *own = listing_text(&linear->listing, line);
		autofree char *control = control_format(line->word);
		if (line->label)
			fprintf(stream, LABEL_FORMAT ":\n", line->label);
		if (i == index)
			fprintf(stream, ".line 1\n%s\n", text);
		if (linear->slot_map.line_slots[i].own)
			fprintf(stream, "/*%" PRIx64 "*/", linear_listing_offset(linear, i));
		fprintf(stream, "%s %s\n", control, own);
	}
	if (!stream || fclose(stream))
		abort();
	return out;
}
