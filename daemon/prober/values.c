#include "prober/values.h"

#include "prober/ring.h"

const char *reduction_mnemonic(const struct bench *bench)
{
	return bench->script.arch >= 90 ? "REDG" : "RED";
}

/* A read beyond the block's shared memory would fault. P2 tells whether it was made. */
static void fetch_shared(struct bench *bench, const struct term *term, uint32_t word, int into)
{
	struct script *script = &bench->script;
	uint32_t address = shared_start(script->arch) + term->number, size = term->type->size;
	int spare = bench->footing.spare;
	say(script, LOADS "S2R R%d, SR_SMEMSZ", spare);
	say(script, PLAIN "ISETP.GE.U32.AND P2, PT, R%d, %#x, PT", spare, address + size);
	if (script->arch >= 90) {
		say(script, LOADS "S2R R%d, SR_CgaCtaId", spare);
		say(script, PLAIN "LEA R%d, R%d, RZ, 0x18", spare, spare);
	} else {
		say(script, PLAIN "MOV R%d, RZ", spare);
	}
	say(script, PLAIN "MOV R%d, RZ", into);
	say(script, LOADS "@P2 LDS%s R%d, [R%d+%u]",
	    size == 1	? ".U8"
	    : size == 2 ? ".U16"
			: "",
	    into, spare, address + 4 * word);
}

void say_fetch(struct bench *bench, const struct term *term, uint32_t word, int into)
{
	struct script *script = &bench->script;
	uint32_t number = term->number + word;
	if (term->kind == TERM_OTHER) {
		say(script, PLAIN "MOV R%d, 0x%x", into, term->number);
	} else if (term->kind == TERM_SPECIAL) {
		say(script, LOADS "S2R R%d, %s", into, term->special);
	} else if (term->space == SPACE_SHARED) {
		fetch_shared(bench, term, word, into);
	} else if (term->space == SPACE_PREDICATE) {
		if (bench->predicates >= 0)
			say(script, LOADS "LDL R%d, [R1+%d]", into, bench->predicates);
		say(script, PLAIN "SHF.R.U32.HI R%d, RZ, %u, R%d", into, number, into);
		say(script, PLAIN "LOP3.LUT R%d, R%d, 0x1, RZ, 0xc0, !PT", into, into);
	} else if (term->space == SPACE_REGISTER && bench->saved[number] >= 0) {
		say(script, LOADS "LDL R%d, [R1+%d]", into, bench->saved[number]);
	} else {
		say(script, PLAIN "MOV R%d, %sR%u", into, term->space == SPACE_UNIFORM ? "U" : "",
		    number);
	}
}

void say_condition(struct bench *bench, const struct recipe *recipe)
{
	struct script *script = &bench->script;
	const struct relation *end = recipe->relations + recipe->relation_count;
	int data = bench->footing.data;
	say(script, PLAIN "ISETP.%s.AND P0, PT, RZ, RZ, PT", recipe->relation_count ? "NE" : "EQ");
	for (const struct relation *item = recipe->relations; item < end; item++) {
		enum datatype_kind kind = item->type->kind;
		say_fetch(bench, &item->sides[0], 0, data);
		say_fetch(bench, &item->sides[1], 0, data + 1);
		/* As in C, a NaN differs from everything. */
		say(script, PLAIN "%cSETP.%s%s.AND P1, PT, R%d, R%d, %s",
		    kind == KIND_REAL ? 'F' : 'I', item->test,
		    kind == KIND_REAL	  ? (*item->test == 'N' ? "U" : "")
		    : kind == KIND_SIGNED ? ""
					  : ".U32",
		    data, data + 1, item->after_or ? "PT" : "P1");
		if (item + 1 == end || item[1].after_or)
			say(script, PLAIN "@P1 ISETP.EQ.AND P0, PT, RZ, RZ, PT");
	}
}

/* The lowest thread that has hit adds for all. This runs at every hit, so it is scheduled by hand.
 */
void say_count(struct bench *bench, const char *hit)
{
	struct script *script = &bench->script;
	int address = bench->footing.address, data = bench->footing.data,
	    spare = bench->footing.spare;
	say(script, "[stall=1 write=0 " AFTER_ALL "] S2R R%d, SR_LTMASK", spare);
	say(script, "[stall=1 write=1] S2R R%d, SR_VIRTUALSMID", data + 1);
	say_address(script, "[stall=1] ", address,
		    (struct place){ PLACE_PAYLOAD, bench->counters });
	say(script, "[stall=13] VOTE.ANY R%d, PT, %s", data, hit);
	say(script, "[stall=2 wait=0] LOP3.LUT R%d, R%d, R%d, RZ, 0xc0, !PT", spare, spare, data);
	say(script, "[stall=2 wait=1] LOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", data + 1, data + 1,
	    COUNTER_COUNT - 1);
	say(script, "[stall=6 write=0] POPC R%d, R%d", data, data);
	say(script, "[stall=2] ISETP.EQ.AND P1, PT, R%d, RZ, %s", spare, hit);
	say(script, "[stall=4] IMAD.WIDE.U32 R%d, R%d, %#x, R%d", address, data + 1, COUNTER_STRIDE,
	    address);
	say(script, "[stall=9] MOV R%d, RZ", data + 1);
	say(script, "[stall=2 read=0 wait=0] @P1 %s.E.ADD.64.STRONG.GPU [R%d], R%d",
	    reduction_mnemonic(bench), address, data);
}

/* The ticket is in the data pair's low half, and the word in its high half. */
static void put_column(struct bench *bench, int *column)
{
	say(&bench->script, STORES "@P1 STG.E.64.STRONG.SYS [R%d+%d], R%d", bench->footing.address,
	    RING_HEADER + (*column)++ * RING_COLUMN, bench->footing.data);
}

/*
 * Global and local accesses wait in one queue, and shared accesses in another. So this puts a store
 * in each queue, predicated off for all threads.
 */
void say_await_stores(struct script *script)
{
	say(script, STORES "@!PT STG.E.STRONG.GPU [R2], RZ");
	say(script, "[stall=2 read=0] @!PT STS [R2], RZ");
}

void say_clock(struct script *script, const char *guard, int pair)
{
	say(script, PLAIN "%sCS2R R%d, SR_GLOBALTIMERLO", guard, pair);
	say(script, PLAIN "NOP");
}

void say_indices(struct script *script, int word, int spare, const char *family, const char *axes,
		 int bits)
{
	for (int i = 0; axes[i]; i++) {
		say(script, LOADS "S2R R%d, SR_%s.%c", i ? spare : word, family, axes[i]);
		if (i)
			say(script, PLAIN "LEA R%d, R%d, R%d, %d", word, spare, word, i * bits);
	}
}

static void put_indices(struct bench *bench, int *column, const char *family, const char *axes,
			int bits)
{
	say_indices(&bench->script, bench->footing.data + 1, bench->footing.spare, family, axes,
		    bits);
	put_column(bench, column);
}

/* Leaves the slot's address, and in P1 whether the record fits. */
static void take_ticket(struct bench *bench)
{
	struct script *script = &bench->script;
	int address = bench->footing.address, data = bench->footing.data,
	    spare = bench->footing.spare;
	autofree char *unread = xasprintf("-R%d", spare);
	say_address(script, PLAIN, address,
		    (struct place){ PLACE_PAYLOAD, bench->counters + TICKETS_AT });
	say(script, PLAIN "MOV R%d, 0x1", data);
	say(script, PLAIN "MOV R%d, RZ", data + 1);
	say(script, LOADS "@P0 ATOMG.E.ADD.64.STRONG.GPU PT, R%d, [R%d], R%d", data, address, data);
	say_address(script, PLAIN, address, (struct place){ PLACE_RING });
	say(script, LOADS "@P0 LDG.E.STRONG.SYS R%d, [R%d]", spare, address);
	say_add(script, PLAIN, spare, data, unread);
	say(script, PLAIN "ISETP.LT.U32.AND P1, PT, R%d, %d, P0", spare, RING_SLOTS);
	say(script, PLAIN "LOP3.LUT R%d, R%d, %d, RZ, 0xc0, !PT", spare, data, RING_SLOTS - 1);
	say(script, PLAIN "IMAD.WIDE.U32 R%d, R%d, 0x8, R%d", address, spare, address);
	say(script, STORES "@P0 %s.E.MAX.64.STRONG.SYS [R%d+%d], R%d", reduction_mnemonic(bench),
	    address, RING_HEADER, data);
}

void say_skip_unless_any(struct script *script, const char *predicate)
{
	say(script, PLAIN "VOTE.ANY P2, %s", predicate);
	say(script, PLAIN "@!P2 BRA recorded");
}

/*
 * The clock is read into the data pair, so the ticket moves to the spare register and is swapped
 * back.
 */
static void put_time(struct bench *bench, int column)
{
	struct script *script = &bench->script;
	int data = bench->footing.data, spare = bench->footing.spare;
	say(script, PLAIN "MOV R%d, R%d", spare, data);
	say_clock(script, "", data);
	for (int i = 0; i < 3; i++)
		say(script, PLAIN "LOP3.LUT R%d, R%d, R%d, RZ, 0x3c, !PT", i % 2 ? spare : data,
		    data, spare);
	put_column(bench, &column);
	say(script, PLAIN "MOV R%d, R%d", data + 1, spare);
	put_column(bench, &column);
}

static void begin_record(struct bench *bench, const struct terms *values, int *column)
{
	say_skip_unless_any(&bench->script, "P0");
	take_ticket(bench);
	say_skip_unless_any(&bench->script, "P1");
	put_time(bench, ring_time_column(values));
	*column = COLUMN_BLOCK_X;
	put_indices(bench, column, "CTAID", "X", 0);
	put_indices(bench, column, "CTAID", "YZ", BLOCK_BITS);
	put_indices(bench, column, "TID", "XYZ", THREAD_BITS);
}

void say_record(struct bench *bench, const struct terms *values)
{
	int word = bench->footing.data + 1, column;
	begin_record(bench, values, &column);
	for (const struct term *term = values->items; term < values->items + values->count;
	     term++) {
		for (uint32_t i = 0; i < term_words(term); i++) {
			say_fetch(bench, term, i, word);
			put_column(bench, &column);
		}
		if (term_is_in(term, SPACE_SHARED)) {
			say(&bench->script, PLAIN "SEL R%d, RZ, 0x1, !P2", word);
			put_column(bench, &column);
		}
	}
	say_label(&bench->script, "recorded");
}

void say_record_of_hook(struct bench *bench, int mailbox)
{
	struct script *script = &bench->script;
	int word = bench->footing.data + 1, count = bench->footing.spare, column;
	say(script, LOADS "LDL R%d, [R1+%d]", count, mailbox);
	say(script, PLAIN "ISETP.NE.AND P0, PT, R%d, RZ, PT", count);
	begin_record(bench, &(struct terms){ 0 }, &column);
	say(script, LOADS "LDL R%d, [R1+%d]", count, mailbox);
	for (int i = 0; i < HOOK_WORDS; i++) {
		if (i % 3 == 1) {
			say(script, PLAIN "ISETP.GT.U32.AND P1, PT, R%d, %d, P1", count, i / 3);
			say_skip_unless_any(script, "P1");
		}
		say(script, LOADS "LDL R%d, [R1+%d]", word, mailbox + 4 * i);
		put_column(bench, &column);
	}
	say_label(script, "recorded");
}
