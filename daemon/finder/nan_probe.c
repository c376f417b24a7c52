#include "finder/nan_probe.h"

#include "editor/timing.h"
#include "finder/event_log.h"
#include "prober/ring.h"
#include "prober/trampoline.h"
#include "prober/values.h"

enum { BORROWED = 5 };

/* Control fields: DECIDES precedes a use of a predicate, and SAVES is for one store of several. */
#define DECIDES "[stall=13] "
#define SAVES "[stall=2 read=0] "

#define EVENT(member) (offsetof(struct event_log, events) + offsetof(struct event, member))

struct writer {
	const struct nan_probe *nan_probe;
	const struct stage *stage;
	struct footing footing;
	struct script *script;
	bool with_inf;
	int bad, any; /* predicates */
	int keeper; /* a borrowed register that is not tested, and holds the kernel's predicates */
	int borrowed[BORROWED];
};

static size_t cell(uint32_t site)
{
	return offsetof(struct event_log, cells) + site * sizeof(uint32_t);
}

static void say_slot(struct script *script, int address, int ticket, int spare)
{
	say(script, SOON "LOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", spare, ticket,
	    EVENT_LOG_EVENTS - 1);
	say(script, SOON "IMAD.WIDE.U32 R%d, R%d, %#zx, R%d", address, spare, sizeof(struct event),
	    address);
}

static word_t displaced(const struct writer *writer)
{
	const struct revision *revision = &writer->stage->revision;
	word_t word = word_load(revision->resident.data +
				linear_listing_offset(&revision->old, writer->nan_probe->line));
	return word & ~WORD_MASK(REUSE_AT, REUSE_BITS);
}

/* No register or predicate has a value yet. The first thread of the first block logs the launch. */
static void say_entry(const struct writer *writer)
{
	struct script *script = writer->script;
	for (int i = 0; i < ENTRY_REGISTERS; i++)
		say(script, "[stall=%d write=0] S2R R%d, SR_%s.%c", 1 + (i + 1 == ENTRY_REGISTERS),
		    i, i < 3 ? "TID" : "CTAID", 'X' + i % 3);
	say(script, "[stall=2 wait=0] LOP3.LUT R0, R0, R1, R2, 0xfe, !PT");
	say(script, SOON "LOP3.LUT R3, R3, R4, R5, 0xfe, !PT");
	say(script, SOON "LOP3.LUT R0, R0, R3, RZ, 0xfe, !PT");
	say(script, DECIDES "ISETP.EQ.AND P0, PT, R0, RZ, PT");
	say(script, DECIDES "VOTE.ANY P1, P0");
	say(script, SOON "@P1 BRA log");
	say_label(script, "logged");
	say_word(script, displaced(writer));
	trampoline_say_return(script, writer->stage, 0);
	say_label(script, "log");
	say_address(script, "[stall=1] ", 2, (struct place){ PLACE_EVENT_LOG });
	say(script, SOON "MOV R5, 0x1");
	say(script, ASKS "@P0 ATOMG.E.ADD.STRONG.GPU PT, R0, [R2+%zu], R5",
	    offsetof(struct event_log, head.launches));
	say(script, ASKS "@P0 ATOMG.E.ADD.STRONG.GPU PT, R4, [R2], R5");
	say(script, ASKS "@P0 LDG.E.STRONG.GPU R1, [R2+%zu]",
	    offsetof(struct event_log, head.limit));
	say(script, "[stall=2 wait=0] ISETP.LT.U32.AND P0, PT, R4, R1, P0");
	say_add(script, "[stall=2] ", 0, 0, "0x1");
	say(script, "[stall=2] MOV R5, %#x", writer->nan_probe->site);
	say_slot(script, 2, 4, 1);
	say(script, SAVES "@P0 STG.E.64 [R2+%zu], R4", EVENT(ticket));
	say(script, SAVES "@P0 STG.E [R2+%zu], R0", EVENT(launch));
	say(script, "[stall=5 wait=0] BRA logged");
}

/*
 * Offsets from the stack pointer: the predicates, the borrowed registers, and then the operands
 * that the instruction overwrites.
 */
static int slot_at(size_t index)
{
	return -4 * (int)(index + 1);
}

static int slot_of_borrowed(const struct writer *writer, int number)
{
	for (size_t i = 0; i < BORROWED; i++)
		if (writer->borrowed[i] == number)
			return slot_at(1 + i);
	return 0;
}

static uint32_t words_of(const struct real_operand *value)
{
	return 1 + (value->type == REAL_F64);
}

static bool overlaps(const struct real_operand *value, int number)
{
	return value->kind == VALUE_REGISTER && (uint32_t)number - value->number < words_of(value);
}

/* Returns the stack slot of an operand word that the result overwrites, or 0 for any other word. */
static int slot_of_operand(const struct writer *writer, size_t index, uint32_t word)
{
	const struct real_operand *values = writer->nan_probe->values;
	uint32_t number = values[index].number + word;
	return writer->nan_probe->kind == NAN_PROBE_RESULT && index &&
			       values[index].kind == VALUE_REGISTER && overlaps(values, (int)number)
		       ? slot_at(1 + BORROWED + number - values->number)
		       : 0;
}

static size_t tested_count(const struct nan_probe *nan_probe)
{
	return nan_probe->kind == NAN_PROBE_STORE ? nan_probe->value_count : 1;
}

static void say_keep_predicates(const struct writer *writer)
{
	struct script *script = writer->script;
	trampoline_say_stack(script, writer->stage, false);
	say_await_stores(script);
	say(script, STORES "STL [R1+%d], R%d", slot_of_borrowed(writer, writer->keeper),
	    writer->keeper);
	say(script, "[stall=6 wait=0] P2R R%d, PR, RZ, 0x7f", writer->keeper);
}

static void say_restore_predicates(const struct writer *writer)
{
	say(writer->script, PLAIN "R2P PR, R%d, 0x7f", writer->keeper);
	say(writer->script, ASKS "LDL R%d, [R1+%d]", writer->keeper,
	    slot_of_borrowed(writer, writer->keeper));
	say(writer->script, "[stall=1 wait=0] NOP");
}

static void say_guard(const struct writer *writer)
{
	const struct instruction *own =
		&writer->stage->revision.old.listing.lines[writer->nan_probe->line].instruction;
	if (own->guard.kind)
		say(writer->script, DECIDES "@%sP%c ISETP.NE.AND P%d, PT, RZ, RZ, PT",
		    own->guard_negated ? "" : "!",
		    own->guard.integer == ALL_ONES ? 'T' : (char)('0' + own->guard.integer),
		    writer->bad);
}

/*
 * Emits a test that needs no register. It reads bf16 as f16 and f64 as f32, so their very largest
 * values also pass for bad.
 */
static void say_quick_test(const struct writer *writer)
{
	const struct nan_probe *nan_probe = writer->nan_probe;
	char joined[16] = "!PT";
	for (const struct real_operand *value = nan_probe->values;
	     value < nan_probe->values + tested_count(nan_probe); value++) {
		uint32_t number = value->number + words_of(value) - 1;
		int first = !(value->halves & LOW_HALF), last = !!(value->halves & HIGH_HALF);
		bool is_half = real_is_half(value->type);
		for (int half = first; half <= (is_half && writer->with_inf ? last : first);
		     half++) {
			autofree char *test =
				!writer->with_inf
					? (is_half ? xasprintf("R%u.H%d_H%d, R%u.H%d_H%d", number,
							       first, first, number, last, last)
						   : xasprintf("R%u, R%u", number, number))
				: is_half
					? xasprintf("|R%u|.H%d_H%d, +INF, +INF", number, half, half)
					: xasprintf("|R%u|, +INF", number);
			say(writer->script, DECIDES "%s.%s.OR P%d, PT, %s, %s",
			    is_half ? "HSETP2" : "FSETP", writer->with_inf ? "GEU" : "NAN",
			    writer->bad, test, joined);
			snprintf(joined, sizeof joined, "P%d", writer->bad);
		}
	}
	say_guard(writer);
}

static void say_exact_test(const struct writer *writer)
{
	const struct nan_probe *nan_probe = writer->nan_probe;
	struct script *script = writer->script;
	int spare = writer->keeper;
	say(script, PLAIN "ISETP.NE.AND P%d, PT, RZ, RZ, PT", writer->bad);
	for (const struct real_operand *value = nan_probe->values;
	     value < nan_probe->values + tested_count(nan_probe); value++) {
		struct real_test test = real_test_for(value, writer->with_inf);
		autofree char *addend = xasprintf("0x%x", test.addend);
		say(script, SOON "LOP3.LUT R%d, R%u, %#x, RZ, 0xc0, !PT", spare,
		    value->number + words_of(value) - 1, test.magnitudes);
		say_add(script, SOON, spare, spare, addend);
		say(script, SOON "LOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", spare, spare, test.signs);
		say(script, DECIDES "ISETP.NE.OR P%d, PT, R%d, RZ, P%d", writer->bad, spare,
		    writer->bad);
	}
	say_guard(writer);
}

static void say_leave_unless_bad(const struct writer *writer)
{
	say(writer->script, DECIDES "VOTE.ANY P%d, P%d", writer->any, writer->bad);
	say(writer->script, SOON "@!P%d BRA leave", writer->any);
}

/*
 * Emits code that leaves `bad` set in one thread, with its slot's address in the address pair, its
 * ticket in the spare register, and its launch count in the data register.
 */
static void say_ticket(const struct writer *writer)
{
	const struct nan_probe *nan_probe = writer->nan_probe;
	struct script *script = writer->script;
	int address = writer->footing.address, launch = writer->footing.data, other = launch + 1,
	    ticket = writer->footing.spare, bad = writer->bad;
	size_t own = cell(nan_probe->kind == NAN_PROBE_STORE ? nan_probe->entry : nan_probe->site),
	       limit = offsetof(struct event_log, head.limit);
	say_address(script, SOON, address, (struct place){ PLACE_EVENT_LOG });
	say(script, ASKS "@P%d LDG.E.STRONG.GPU R%d, [R%d+%zu]", bad, launch, address,
	    offsetof(struct event_log, head.launches));
	say(script, ASKS "@P%d LDG.E.STRONG.GPU R%d, [R%d+%zu]", bad, other, address, own);
	say(script, PLAIN "ISETP.NE.AND P%d, PT, R%d, R%d, P%d", bad, launch, other, bad);
	say_leave_unless_bad(writer);
	say(script, ASKS "@P%d ATOMG.E.EXCH.STRONG.GPU PT, R%d, [R%d+%zu], R%d", bad, other,
	    address, own, launch);
	say(script, PLAIN "ISETP.NE.AND P%d, PT, R%d, R%d, P%d", bad, launch, other, bad);
	say_leave_unless_bad(writer);
	say(script, SOON "MOV R%d, 0x1", ticket);
	say(script, ASKS "@P%d ATOMG.E.ADD.STRONG.GPU PT, R%d, [R%d], R%d", bad, ticket, address,
	    ticket);
	say(script, ASKS "@P%d LDG.E.STRONG.GPU R%d, [R%d+%zu]", bad, other, address, limit);
	say(script, PLAIN "ISETP.LT.U32.AND P%d, PT, R%d, R%d, P%d", bad, ticket, other, bad);
	if (nan_probe->kind == NAN_PROBE_STORE) {
		autofree char *more = xasprintf("%d", EVENTS_AFTER);
		say(script, PLAIN "ISETP.EQ.AND P%d, PT, R%d, -0x1, P%d", writer->any, other, bad);
		say_add(script, SOON, other, ticket, more);
		say(script, STORES "@P%d STG.E.STRONG.GPU [R%d+%zu], R%d", writer->any, address,
		    limit, other);
		say(script, PLAIN "NOP");
	}
	say_slot(script, address, ticket, other);
}

static void say_put(const struct writer *writer, size_t offset, int number)
{
	say(writer->script, STORES "@P%d STG.E [R%d+%zu], R%d", writer->bad,
	    writer->footing.address, offset, number);
}

/* Emits any load of one word of a value, and returns the register that holds the word. */
static int say_value(const struct writer *writer, size_t index, uint32_t word)
{
	const struct real_operand *value = &writer->nan_probe->values[index];
	int into = writer->footing.data, slot = slot_of_operand(writer, index, word);
	if (!slot && value->kind == VALUE_REGISTER)
		slot = slot_of_borrowed(writer, (int)(value->number + word));
	if (slot)
		say(writer->script, LOADS "LDL R%d, [R1+%d]", into, slot);
	else if (value->kind == VALUE_UNIFORM)
		say(writer->script, PLAIN "MOV R%d, UR%u", into, value->number + word);
	else if (value->kind == VALUE_NUMBER)
		say(writer->script, LOADS "LDC R%d, c[0x%x][0x%x]", into, value->bank,
		    value->number + 4 * word);
	else
		return (int)(value->number + word);
	return into;
}

static void say_event(const struct writer *writer)
{
	const struct nan_probe *nan_probe = writer->nan_probe;
	int data = writer->footing.data;
	size_t at = EVENT(values);
	say_put(writer, EVENT(ticket), writer->footing.spare);
	say_put(writer, EVENT(launch), data);
	say(writer->script, PLAIN "MOV R%d, %#x", data, nan_probe->site);
	say_put(writer, EVENT(site), data);
	say_indices(writer->script, data, data + 1, "CTAID", "X", 0);
	say_put(writer, EVENT(block_x), data);
	say_indices(writer->script, data, data + 1, "CTAID", "YZ", BLOCK_BITS);
	say_put(writer, EVENT(block_yz), data);
	say_indices(writer->script, data, data + 1, "TID", "XYZ", THREAD_BITS);
	say_put(writer, EVENT(thread), data);
	for (size_t i = 0; i < nan_probe->value_count; i++)
		for (uint32_t word = 0; word < words_of(&nan_probe->values[i]);
		     word++, at += sizeof(uint32_t))
			say_put(writer, at, say_value(writer, i, word));
}

/* The whole warp takes the slow path, and returns converged. */
static void say_slow_path(const struct writer *writer, bool keeps_predicates)
{
	struct script *script = writer->script;
	say_label(script, "slow");
	if (!keeps_predicates)
		say_keep_predicates(writer);
	say(script, STORES "STL [R1+%d], R%d", slot_at(0), writer->keeper);
	for (size_t i = 0; i < BORROWED; i++)
		if (writer->borrowed[i] != writer->keeper)
			say(script, SAVES "STL [R1+%d], R%d", slot_at(1 + i), writer->borrowed[i]);
	say_exact_test(writer);
	say_ticket(writer);
	say_event(writer);
	say_label(script, "leave");
	say(script, PLAIN "NOP");
	for (size_t i = 0; i < BORROWED; i++)
		say(script, ASKS "LDL R%d, [R1+%d]", writer->borrowed[i],
		    slot_at(writer->borrowed[i] == writer->keeper ? 0 : 1 + i));
	if (!keeps_predicates)
		say_restore_predicates(writer);
	say(script, PLAIN "BRA tested");
}

static void say_instruction_first(const struct writer *writer)
{
	const struct nan_probe *nan_probe = writer->nan_probe;
	const struct listing *listing = &writer->stage->revision.old.listing;
	struct script *script = writer->script;
	word_t word = displaced(writer);
	bool has_stack = false;
	for (size_t i = 1; i < nan_probe->value_count; i++) {
		for (uint32_t n = 0; n < words_of(&nan_probe->values[i]); n++) {
			if (!slot_of_operand(writer, i, n))
				continue;
			if (!has_stack)
				trampoline_say_stack(script, writer->stage, false);
			has_stack = true;
			say(script, STORES "STL [R1+%d], R%u", slot_of_operand(writer, i, n),
			    nan_probe->values[i].number + n);
		}
	}
	/* Of a run of results that arrive in order, compilers give only the last a barrier. */
	if (word_get(word, WRITE_BARRIER_AT, 3) == NO_BARRIER &&
	    timing_varies(listing, listing->lines[nan_probe->line].instruction.shape))
		word = word_set(word, WRITE_BARRIER_AT, 3, 0);
	say(script, "[stall=1 " AFTER_ALL "] NOP");
	say_word(script, word);
	say(script, "[stall=15] NOP");
	say(script, "[stall=1 " AFTER_ALL "] NOP");
}

static bool is_tested(const struct nan_probe *nan_probe, int number)
{
	for (size_t i = 0; i < tested_count(nan_probe); i++)
		if (overlaps(&nan_probe->values[i], number))
			return true;
	return false;
}

void nan_probe_say(const struct nan_probe *nan_probe, const struct stage *stage,
		   const struct footing *footing, bool with_inf, struct script *script)
{
	const struct value *guard =
		&stage->revision.old.listing.lines[nan_probe->line].instruction.guard;
	struct writer writer = { nan_probe,
				 stage,
				 *footing,
				 script,
				 with_inf,
				 .borrowed = { footing->spare, footing->address,
					       footing->address + 1, footing->data,
					       footing->data + 1 } };
	bool keeps_predicates = stage->unused_predicate < 0;
	if (nan_probe->kind == NAN_PROBE_ENTRY) {
		say_entry(&writer);
		return;
	}
	writer.bad = keeps_predicates ? guard->kind && !guard->integer : stage->unused_predicate;
	writer.any = (writer.bad + 1) % PREDICATE_COUNT;
	for (size_t i = BORROWED; i--;)
		writer.keeper = is_tested(nan_probe, writer.borrowed[i]) ? writer.keeper
									 : writer.borrowed[i];
	if (nan_probe->kind == NAN_PROBE_RESULT)
		say_instruction_first(&writer);
	if (keeps_predicates)
		say_keep_predicates(&writer);
	say_quick_test(&writer);
	say(script, DECIDES "VOTE.ANY P%d, P%d", writer.bad, writer.bad);
	say(script, SOON "@P%d BRA slow", writer.bad);
	say_label(script, "tested");
	if (keeps_predicates)
		say_restore_predicates(&writer);
	if (nan_probe->kind == NAN_PROBE_STORE)
		say_word(script, displaced(&writer));
	trampoline_say_return(script, stage, nan_probe->line);
	say_slow_path(&writer, keeps_predicates);
}
