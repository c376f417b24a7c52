/*
 * Compilers know tricks that these rules do not, so only hazards that the old code lacks are
 * reported.
 */
#include "editor/hazards.h"

#include <inttypes.h>

#include "editor/budget.h"
#include "editor/flow.h"
#include "editor/latency.h"
#include "editor/overwrites.h"
#include "editor/usage.h"

enum { SHOWN_FINDINGS = 20 };

struct review {
	const struct revision *revision;
	const struct listing *old, *changed;
	char *findings;
	size_t count;
};

static PRINTF_LIKE(3, 4) void report(struct review *review, size_t index, const char *format, ...)
{
	if (review->count++ >= SHOWN_FINDINGS)
		return;
	va_list args;
	va_start(args, format);
	autofree char *text = xvasprintf(format, args);
	va_end(args);
	append_text(&review->findings, "\n  +0x%" PRIx64 ": %s",
		    linear_listing_offset(&review->revision->changed, index), text);
}

static char *register_name(int number)
{
	return xasprintf("%s%d", number >= UNIFORM_BASE ? "UR" : "R", number % UNIFORM_BASE);
}

static unsigned stall_of(const struct line *line)
{
	return (unsigned)word_get(line->word, STALL_AT, 4);
}

/* Whether a branch out of the function has its old slot and its old target. */
static bool leaves_as_before(const struct review *review, size_t index)
{
	const struct revision *revision = review->revision;
	size_t origin = revision->origins[index];
	int64_t before, after;
	if (origin == NOWHERE || !review->old->lines[origin].target)
		return false;
	slot_map_offset(&revision->old.slot_map, review->old->lines[origin].target->integer,
			&before);
	slot_map_offset(&revision->changed.slot_map, review->changed->lines[index].target->integer,
			&after);
	return before == after && linear_listing_offset(&revision->old, origin) ==
					  linear_listing_offset(&revision->changed, index);
}

static void check_line(struct review *review, size_t index)
{
	static const struct line none;
	size_t origin = review->revision->origins[index];
	const struct line *old = origin == NOWHERE ? &none : &review->old->lines[origin];
	const struct line *line = &review->changed->lines[index];
	const char *shape = line->instruction.shape;
	if (old != &none && old->word == line->word && !line->target)
		return;
	if (shape_is(shape, "CALL") && !shape_is(old->instruction.shape, "CALL"))
		report(review, index,
		       "a new call needs a register with the label of the line after it, which is "
		       "not checked");
	if (!line->text)
		report(review, index, "this is not a legal instruction");
	if (line->target && !listing_target(review->changed, line) &&
	    !leaves_as_before(review, index))
		report(review, index, "%.*s is not an instruction of this function",
		       line->target->length, line->text + line->target->column);
	if (stall_of(line) < stall_of(old))
		report(review, index, "the stall is shortened from %u to %u cycles", stall_of(old),
		       stall_of(line));
	bool had_barrier = word_get(old->word, WRITE_BARRIER_AT, 3) != NO_BARRIER;
	bool same_operation = !strncmp(shape, old->instruction.shape, shape_operation(shape) + 1);
	if (has_variable_latency(shape) && usage_of(&line->instruction).written.count &&
	    word_get(line->word, WRITE_BARRIER_AT, 3) == NO_BARRIER &&
	    (had_barrier || !same_operation))
		report(review, index,
		       "%.*s takes a varying time, so it needs a write barrier that its readers "
		       "wait on",
		       (int)shape_operation(shape), shape);
}

/*
 * The register count at the function's start. A device function's own count may leave registers
 * out.
 */
static uint32_t launched_with(const struct revision *revision)
{
	const struct listing *old = &revision->old.listing;
	uint32_t count = revision->elf.registers;
	if (budget_varies(&revision->loaded))
		return count;
	for (size_t i = 0; i < old->count; i++)
		count = MAX(count,
			    usage_register_count(&old->lines[i].instruction) + RESERVED_REGISTERS);
	return count;
}

/* Checks unchanged lines too, since a USETMAXREG before them may have changed. */
static void check_registers(struct review *review)
{
	const struct revision *revision = review->revision;
	const struct listing *unprobed = &revision->unprobed.listing;
	uint32_t launched = launched_with(revision);
	CLEANUP(budget_free) struct budget before = budget_make(review->old, unprobed, launched);
	CLEANUP(budget_free) struct budget after = budget_make(review->changed, unprobed, launched);
	for (size_t i = 0; i < review->changed->count; i++) {
		size_t old = revision->origins[i];
		if (old == NOWHERE)
			old = slot_map_first(&revision->old.slot_map,
					     revision->changed.slot_map.line_slots[i].slot);
		uint32_t count = usage_register_count(&review->changed->lines[i].instruction),
			 limit = after.granted[i];
		if (old < review->old->count && limit >= before.granted[old])
			limit = MAX(limit, before.used[old]);
		if (count <= limit)
			continue;
		report(review, i, "R%u is beyond the kernel's registers, which end at R%d%s",
		       count - 1, (int)limit - 1,
		       after.granted[i] + RESERVED_REGISTERS == launched ? ""
									 : " after its setmaxnreg");
	}
}

/*
 * Masks of the operands that a line reads too early: `hasty` within a fixed latency, and `unwaited`
 * before a wait for the barrier.
 */
struct early_operands {
	unsigned hasty, unwaited;
};

static unsigned *mask_for(struct early_operands *operands, const struct early_read *read)
{
	return read->barrier == NO_BARRIER ? &operands->hasty : &operands->unwaited;
}

static void report_read(struct review *review, const struct early_read *read)
{
	uint64_t offset = linear_listing_offset(&review->revision->changed, read->producer);
	autofree char *name = register_name(read->first_register);
	if (read->barrier == NO_BARRIER)
		report(review, read->reader,
		       "%s is used less than %d cycles after +0x%" PRIx64 " writes it", name,
		       SHORTEST_LATENCY, offset);
	else
		report(review, read->reader,
		       "%s is used before barrier %u, set at +0x%" PRIx64 ", is waited on", name,
		       read->barrier, offset);
}

static void check_readers(struct review *review)
{
	const size_t *origins = review->revision->origins;
	autofree struct early_operands *known = xcalloc(review->old->count, sizeof *known);
	autofree struct early_read *before = NULL;
	autofree struct early_read *after = NULL;
	for (size_t i = early_reads_find(review->old, &before); i--;)
		*mask_for(&known[before[i].reader], &before[i]) |= before[i].operands;
	size_t count = early_reads_find(review->changed, &after), reported = NOWHERE;
	for (const struct early_read *read = after; count--; read++) {
		size_t old = origins[read->reader];
		if (read->producer == reported ||
		    (old != NOWHERE && origins[read->producer] != NOWHERE &&
		     !(read->operands & ~*mask_for(&known[old], read))))
			continue;
		report_read(review, read);
		reported = read->producer;
	}
}

static void check_overwrites(struct review *review)
{
	autofree struct overwrite *before = overwrites_find(review->old);
	autofree struct overwrite *after = overwrites_find(review->changed);
	for (size_t i = 0; i < review->changed->count; i++) {
		size_t old = review->revision->origins[i];
		if (!after[i].is_early || (old != NOWHERE && before[old].is_early &&
					   before[old].number == after[i].number))
			continue;
		report(review, i,
		       "R%d is changed before the store at +0x%" PRIx64 " has surely read it; give "
		       "that store a read barrier and wait on it, or use another register",
		       after[i].number,
		       linear_listing_offset(&review->revision->changed, after[i].store));
	}
}

struct error *hazards_check(const struct revision *revision)
{
	struct review review = { revision, &revision->old.listing, &revision->changed.listing };
	for (size_t i = 0; i < review.changed->count; i++)
		check_line(&review, i);
	check_registers(&review);
	check_readers(&review);
	check_overwrites(&review);
	if (flow_overruns(review.changed) && !flow_overruns(review.old))
		report(&review, MIN(flow_end(review.changed), review.changed->count - 1),
		       "a thread can get past the end of the code, with no EXIT or RET on its way");
	if (review.count > SHOWN_FINDINGS)
		append_text(&review.findings, "\n  and %zu more", review.count - SHOWN_FINDINGS);
	autofree char *findings = review.findings;
	return findings ? error_new(ERR_UNSAFE,
				    "nothing was written; fix these hazards, or pass --force:%s",
				    findings)
			: NULL;
}
