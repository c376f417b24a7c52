/* Compilers know tricks that these rules do not, so only what the old code lacks is reported. */
#include "editor/hazards.h"

#include <inttypes.h>

#include "editor/usage.h"

/* The hardware keeps the last two registers of a thread's allocation for itself. */
enum { RESERVED_REGISTERS = 2 };
/* The shortest time in which any arithmetic result can be read, in cycles. */
enum { SHORTEST_LATENCY = 4 };

struct review {
	const struct revision *revision;
	const struct listing *old, *changed;
	char *findings;
};

#define REPORT(review, index, format, ...)                                                         \
	append_text(&(review)->findings, "\n  +0x%" PRIx64 ": " format,                            \
		    outline_offset(&(review)->revision->changed, index), __VA_ARGS__)

static char *register_name(int number)
{
	return xasprintf("%s%d", number >= UNIFORM_BASE ? "UR" : "R", number % UNIFORM_BASE);
}

static int highest_register(const struct line *line)
{
	struct usage usage = usage_of(&line->instruction);
	int highest = usage.written.first < UNIFORM_BASE
			      ? usage.written.first + usage.written.count - 1
			      : -1;
	for (size_t i = 0; i < usage.read_count; i++)
		if (usage.read[i].first < UNIFORM_BASE)
			highest = MAX(highest, usage.read[i].first + usage.read[i].count - 1);
	return highest;
}

static unsigned stall_of(const struct line *line)
{
	return (unsigned)word_get(line->word, STALL_AT, 4);
}

static void check_line(struct review *review, size_t index, int last_register)
{
	static const struct line none;
	size_t origin = review->revision->origins[index];
	const struct line *old = origin == NOWHERE ? &none : &review->old->lines[origin];
	const struct line *line = &review->changed->lines[index];
	const char *shape = line->instruction.shape;
	if (old != &none && old->word == line->word && !line->target)
		return;
	if (shape_is(shape, "CALL") && !shape_is(old->instruction.shape, "CALL"))
		REPORT(review, index, "%s",
		       "a new call needs a register with the label of the line after it, which is "
		       "not checked");
	if (!line->text)
		REPORT(review, index, "%s", "this is not a legal instruction");
	if (highest_register(line) > last_register)
		REPORT(review, index, "R%d is beyond the kernel's registers, which end at R%d",
		       highest_register(line), last_register);
	bool was_outside = old->target && !listing_target(review->old, old);
	if (line->target && !listing_target(review->changed, line) && !was_outside)
		REPORT(review, index, "%.*s is not an instruction of this function",
		       line->target->length, line->text + line->target->column);
	if (stall_of(line) < stall_of(old))
		REPORT(review, index, "the stall is shortened from %u to %u cycles", stall_of(old),
		       stall_of(line));
	bool had_barrier = word_get(old->word, WRITE_BARRIER_AT, 3) != NO_BARRIER;
	bool same_operation = !strncmp(shape, old->instruction.shape, shape_operation(shape) + 1);
	if (has_variable_latency(shape) && usage_of(&line->instruction).written.count &&
	    word_get(line->word, WRITE_BARRIER_AT, 3) == NO_BARRIER &&
	    (had_barrier || !same_operation))
		REPORT(review, index,
		       "%.*s takes a varying time, so it needs a write barrier that its readers "
		       "wait on",
		       (int)shape_operation(shape), shape);
}

static bool falls_through(const struct line *line)
{
	const char *shape = line->instruction.shape;
	bool conditional = line->instruction.guard.kind || strpbrk(shape_operands(shape), "pqu");
	return conditional || !(shape_is(shape, "BRA") || shape_is(shape, "EXIT") ||
				shape_is(shape, "RET") || shape_is(shape, "BRX"));
}

/* Notes in `early` the register that each line reads from the producer with no wait on the way. */
static void find_unwaited(const struct listing *listing, size_t producer,
			  struct register_run result, int *early)
{
	int barrier = (int)word_get(listing->lines[producer].word, WRITE_BARRIER_AT, 3);
	autofree bool *seen = xcalloc(listing->count, sizeof *seen);
	autofree size_t *pending = NULL;
	size_t count = 0;
	*APPEND(pending, count) = producer + 1;
	while (count) {
		size_t at = pending[--count];
		if (at >= listing->count || seen[at] ||
		    word_get(listing->lines[at].word, WAIT_AT + barrier, 1))
			continue;
		const struct line *line = &listing->lines[at],
				  *target = listing_target(listing, line);
		struct usage usage = usage_of(&line->instruction);
		seen[at] = true;
		early[at] = usage_reads(&usage, result);
		if (shape_is(line->instruction.shape, "DEPBAR"))
			continue;
		if (target && !shape_is(line->instruction.shape, "BSSY") &&
		    !shape_is(line->instruction.shape, "RET"))
			*APPEND(pending, count) = (size_t)(target - listing->lines);
		if (falls_through(line))
			*APPEND(pending, count) = at + 1;
	}
}

static void find_hasty(const struct listing *listing, size_t producer, struct register_run result,
		       int *early)
{
	unsigned cycles = stall_of(&listing->lines[producer]);
	for (size_t at = producer + 1; at < listing->count && cycles < SHORTEST_LATENCY;
	     cycles += MAX(stall_of(&listing->lines[at]), 1), at++) {
		struct usage usage = usage_of(&listing->lines[at].instruction);
		early[at] = usage_reads(&usage, result);
	}
}

/* By line: the register that it reads from the producer too early, or -1. */
static int *early_readers(const struct listing *listing, size_t producer)
{
	const struct line *line = &listing->lines[producer];
	struct register_run result = usage_of(&line->instruction).written;
	int *early =
		memset(xcalloc(listing->count, sizeof *early), -1, listing->count * sizeof *early);
	if (result.count && word_get(line->word, WRITE_BARRIER_AT, 3) < BARRIER_COUNT)
		find_unwaited(listing, producer, result, early);
	else if (result.count)
		find_hasty(listing, producer, result, early);
	return early;
}

static void check_readers(struct review *review, size_t producer)
{
	const size_t *origins = review->revision->origins;
	uint64_t offset = outline_offset(&review->revision->changed, producer);
	autofree int *before =
		origins[producer] == NOWHERE ? NULL : early_readers(review->old, origins[producer]);
	autofree int *after = early_readers(review->changed, producer);
	unsigned barrier =
		(unsigned)word_get(review->changed->lines[producer].word, WRITE_BARRIER_AT, 3);
	for (size_t i = 0; i < review->changed->count; i++) {
		if (after[i] < 0 || (before && origins[i] != NOWHERE && before[origins[i]] >= 0))
			continue;
		autofree char *name = register_name(after[i]);
		if (barrier < BARRIER_COUNT)
			REPORT(review, i,
			       "%s is used before barrier %u, set at +0x%" PRIx64 ", is waited on",
			       name, barrier, offset);
		else
			REPORT(review, i,
			       "%s is used less than %d cycles after +0x%" PRIx64 " writes it",
			       name, SHORTEST_LATENCY, offset);
		return;
	}
}

struct error *hazards_check(const struct revision *revision)
{
	struct review review = { revision, &revision->old.listing, &revision->changed.listing };
	int last_register = (int)revision->elf.registers - RESERVED_REGISTERS - 1;
	for (size_t i = 0; i < review.old->count; i++)
		last_register = MAX(last_register, highest_register(&review.old->lines[i]));
	for (size_t i = 0; i < review.changed->count; i++) {
		check_line(&review, i, last_register);
		check_readers(&review, i);
	}
	autofree char *findings = review.findings;
	return findings ? error_new(ERR_UNSAFE,
				    "nothing was written; mend this, or pass --force:%s", findings)
			: NULL;
}
