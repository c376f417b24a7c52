#include "prober/stamps.h"

#include "cubin/encode.h"

/* Every warp runs some of this, so it waits no longer than it must. */
#define AT_ONCE "[stall=2] "
#define ANSWERED "[stall=6 wait=0] "

#define MASK_THEN_OR "0xea"

enum { EXIT_STALL = 5, MOST_POLLS = 64, BALANCE_AT = offsetof(struct stamps, cells[0][0].balance) };

/* No GPU starts more blocks or threads than this in one wave. */
enum { WAVE_BLOCKS = 5120, WAVE_THREADS = 64 * WAVE_BLOCKS };

/* Leaves the block's number in the first of `pair`. It changes the other pair and `spare`. */
static void say_block(struct script *script, const char *guard, int pair, int other, int spare)
{
	say(script, LOADS "%sS2R R%d, SR_CTAID.X", guard, pair);
	say(script, ASKS "%sS2R R%d, SR_CTAID.Y", guard, pair + 1);
	say(script, ASKS "%sS2R R%d, SR_CTAID.Z", guard, spare);
	for (int i = 0; i < 2; i++)
		say(script, ASKS "%sLDC R%d, c[0x0][%#x]", guard, other + i,
		    (unsigned)launch_constants_of(script->arch).grid_size + 4 * i);
	say(script, ANSWERED "%sIMAD R%d, R%d, R%d, R%d", guard, pair + 1, spare, other + 1,
	    pair + 1);
	say(script, SOON "%sIMAD R%d, R%d, R%d, R%d", guard, pair, pair + 1, other, pair);
}

static void say_grid_id(struct script *script, const char *guard, int id)
{
	say(script, ASKS "%sLDC R%d, c[0x0][%#x]", guard, id,
	    (unsigned)launch_constants_of(script->arch).grid_id);
}

/*
 * Clobbers the pair that say_block() has set. Sets the address pair to the address of the warp's
 * cell, minus the offset of `cells`.
 */
static void say_cell(struct script *script, const char *guard, int pair, int address, int id)
{
	autofree char *control = xasprintf(AT_ONCE "%s", guard);
	int cell = pair, lane = pair + 1;
	say(script, "%sLOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", control, cell, cell,
	    STAMP_BLOCKS - 1);
	say(script, "%sLOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", control, lane, id, STAMP_LANES - 1);
	say_address(script, control, address, (struct place){ PLACE_STAMPS });
	say(script, SOON "%sIMAD R%d, R%d, %#x, R%d", guard, cell, cell, STAMP_LANES, lane);
	say(script, SOON "%sIMAD.WIDE.U32 R%d, R%d, %#zx, R%d", guard, address, cell,
	    sizeof(struct stamp_cell), address);
}

/* Turns the time in the pair into a stamp. */
static void say_stamp(struct script *script, const char *guard, int pair, int id)
{
	_Static_assert(STAMP_GRID_AT == 48, "the upper word has two bytes of each");
	say(script, SOON "%sPRMT R%d, R%d, 0x5410, R%d", guard, pair + 1, pair + 1, id);
}

/* Lets only the blocks of a launch's first wave go on, with the block's number in R0 and R6. */
static void say_first_wave(struct script *script)
{
	/* Most blocks of a large grid leave after this first test. */
	say(script, ASKS "S2R R6, SR_CTAID.X");
	say(script, ASKS "LDC R4, c[0x0][%#x]",
	    (unsigned)launch_constants_of(script->arch).block_size);
	say(script, PLAIN "ISETP.GE.U32.AND P0, PT, R6, %d, PT", WAVE_BLOCKS);
	say(script, SOON "@P0 BRA recorded");
	say_block(script, "", 6, 2, 8);
	say(script, SOON "MOV R0, R6");
	say(script, SOON "IMAD R4, R0, R4, RZ");
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R0, %d, PT", WAVE_BLOCKS);
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R4, %d, P0", WAVE_THREADS);
	say_skip_unless_any(script, "P0");
}

/* Multiplies the three sizes at that place in the constant bank. It changes R2 and R3. */
static void say_volume(struct script *script, int volume, unsigned sizes)
{
	for (int i = 0; i < 3; i++)
		say(script, ASKS "LDC R%d, c[0x0][%#x]", i ? i + 1 : volume, sizes + 4 * i);
	say(script, ANSWERED "IMAD R2, R2, R3, RZ");
	say(script, SOON "IMAD R%d, R%d, R2, RZ", volume, volume);
}

/*
 * Leaves in R9 how many threads will end in the cell of one of the first blocks. Sets P3 in the
 * last of those blocks, and P1 in all but block 0. It changes R2, R3 and R6.
 */
static void say_threads(struct script *script)
{
	struct launch_constants constants = launch_constants_of(script->arch);
	say_volume(script, 9, constants.block_size);
	say_volume(script, 6, constants.grid_size);
	say(script, SOON "LOP3.LUT R2, R0, 0x0, RZ, 0xf, !PT");
	say_add(script, SOON, 6, 6, "R2");
	say(script, PLAIN "ISETP.EQ.AND P3, PT, R6, RZ, PT");
	say(script, SOON "ISETP.EQ.OR P3, PT, R0, %d, P3", STAMP_BLOCKS - 1);
	say(script, SOON "ISETP.NE.AND P1, PT, R0, RZ, PT");
	say(script, SOON "SHF.R.U32.HI R6, RZ, %d, R6", __builtin_ctz(STAMP_BLOCKS));
	say(script, SOON "IMAD R9, R6, R9, R9");
}

/* Leaves P0 set in the first thread of each of the first blocks. It changes R2, R3 and R7. */
static void say_choice(struct script *script)
{
	static const int axes[] = { 2, 3, 7 };
	for (int i = 0; i < 3; i++)
		say(script, ASKS "S2R R%d, SR_TID.%c", axes[i], 'X' + i);
	say(script, ANSWERED "LOP3.LUT R2, R2, R3, R7, 0xfe, !PT");
	say(script, PLAIN "ISETP.EQ.AND P0, PT, R2, RZ, PT");
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R0, %d, P0", STAMP_BLOCKS);
}

/* Logs the start in R4 and the end in R6, whose cell had the balance in R0. */
static void say_log(struct script *script)
{
	say_address(script, SOON, 2, (struct place){ PLACE_STAMPS });
	say(script, SOON "MOV R8, 0x1");
	say(script, SOON "MOV R9, RZ");
	say(script, ASKS "@P0 ATOMG.E.ADD.64.STRONG.GPU PT, R8, [R2], R8");
	say(script, PLAIN "ISETP.NE.AND P2, PT, R0, RZ, PT");
	say(script, AT_ONCE "LOP3.LUT R9, R9, %#x, RZ, 0xc0, !PT", STAMP_TURN);
	say(script, SOON "LOP3.LUT R6, R6, %#x, RZ, 0xc0, !PT", ~(unsigned)STAMP_FLAGS);
	say(script, AT_ONCE "LOP3.LUT R4, R4, %#x, R9, " MASK_THEN_OR ", !PT",
	    ~(unsigned)STAMP_FLAGS);
	say(script, SOON "@P2 LOP3.LUT R6, R6, %#x, RZ, 0xfc, !PT", STAMP_UNBALANCED);
	say(script, AT_ONCE "@!P1 LOP3.LUT R4, R4, %#x, RZ, 0xfc, !PT", STAMP_FIRST);
	say(script, AT_ONCE "@P3 LOP3.LUT R6, R6, %#x, RZ, 0xfc, !PT", STAMP_LAST);
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R8, %d, P0", STAMP_LAUNCHES * STAMP_BLOCKS);
	say(script, SOON "IMAD.WIDE.U32 R2, R8, %#zx, R2", sizeof(struct stamp_pair));
	say(script, STORES "@P0 STG.E.128.STRONG.GPU [R2+%zu], R4", offsetof(struct stamps, log));
}

/*
 * A warp that exited before its cell was logged would spoil two launches' times. So all warps but
 * the one that logs wait for the balance to be set. They give up after MOST_POLLS, as the launch
 * may be older than the probe.
 */
static void say_wait_for_balance(struct script *script)
{
	say(script, PLAIN "VOTE.ANY P2, P0");
	say(script, SOON "@P2 BRA chosen");
	say(script, SOON "MOV R2, %d", MOST_POLLS);
	say_label(script, "poll");
	say(script, ASKS "LDG.E.STRONG.SYS R3, [R10+%d]", BALANCE_AT);
	say_add(script, SOON, 2, 2, "-0x1");
	say(script, PLAIN "ISETP.NE.AND P1, PT, R2, RZ, PT");
	say(script, PLAIN "ISETP.EQ.AND P1, PT, R3, RZ, P1");
	say_skip_unless_any(script, "P1");
	say(script, SOON "BRA poll");
	say_label(script, "chosen");
}

void say_start(struct script *script)
{
	say_first_wave(script);
	say_grid_id(script, "", 8);
	say_choice(script);
	say_cell(script, "", 6, 10, 8);
	say_wait_for_balance(script);
	say_threads(script);
	say_clock(script, "", 4);
	say_stamp(script, "", 4, 8);
	/* ~id | 1 is minus the unit. */
	say(script, SOON "LOP3.LUT R8, R8, 0x1, RZ, 0xcf, !PT");
	say(script, SOON "IMAD R0, R8, R9, RZ");
	/*
	 * The balance is accessed first here and last at an exit, so a 0 implies the final end
	 * time.
	 */
	say(script, ASKS "@P0 ATOMG.E.EXCH.STRONG.GPU PT, R0, [R10+%d], R0", BALANCE_AT);
	say(script, ASKS "@P0 LDG.E.64.STRONG.SYS R6, [R10+%zu]", offsetof(struct stamps, cells));
	say_log(script);
	say_label(script, "recorded");
}

/* The predicate in that field of the instruction, as an operand. */
static char *predicate_at(word_t word, int field)
{
	unsigned predicate = (unsigned)word_get(word, field, 4);
	return xasprintf("%sP%c", predicate > GUARD_ALWAYS ? "!" : "",
			 "0123456T"[predicate & GUARD_ALWAYS]);
}

void say_who_ends(struct bench *bench, word_t exit)
{
	autofree char *guard = predicate_at(exit, GUARD_AT);
	autofree char *condition = predicate_at(exit, CONDITION_AT);
	int spare = bench->footing.spare;
	say(&bench->script, PLAIN "SEL R%d, RZ, 0x1, %s", spare, guard);
	say(&bench->script, PLAIN "ISETP.EQ.AND P0, PT, R%d, RZ, %s", spare, condition);
}

/*
 * The GPU would serialise a warp's additions to one balance, so the lowest thread adds for all. The
 * other threads exit first, since a kernel may have no free predicate to mask them with.
 */
void say_end(struct bench *bench, word_t exit, int predicate)
{
	struct script *script = &bench->script;
	int address = bench->footing.address, data = bench->footing.data, id = bench->footing.spare,
	    threads = bench->footing.extra;
	unsigned field = (unsigned)word_get(exit, GUARD_AT, 4), is_other = !(field & GUARD_ALWAYS);
	autofree char *ends = predicate_at(exit, GUARD_AT);
	autofree char *guard = field == GUARD_ALWAYS ? xstrdup("") : xasprintf("@%s ", ends);
	if (*guard && predicate >= 0) {
		say(script, PLAIN "VOTE.ANY P%d, %s", predicate, ends);
		say(script, SOON "@!P%d BRA recorded", predicate);
	}
	say_await_stores(script);
	say(script, "[stall=2 wait=0] %sVOTE.ANY R%d, PT, %s", guard, threads, ends);
	say_block(script, guard, data, address, id);
	say(script, ASKS "%sS2R R%d, SR_LTMASK", guard, address);
	say_grid_id(script, guard, id);
	say(script, "[stall=2 wait=0] %sLOP3.LUT P%u, RZ, R%d, R%d, RZ, 0xc0, !PT", guard, is_other,
	    address, threads);
	say(script, ASKS "%sPOPC R%d, R%d", guard, threads, threads);
	say_cell(script, guard, data, address, id);
	say(script, SOON "%sLOP3.LUT R%d, R%d, 0x1, RZ, 0xfc, !PT", guard, data, id);
	say(script, "[stall=2 wait=0] %sIMAD R%d, R%d, R%d, RZ", guard, threads, threads, data);
	exit = word_set(word_set(word_plain(exit), GUARD_AT, 4, field), CONDITION_AT, 4, is_other);
	say_word(script, word_set(exit, STALL_AT, 4, EXIT_STALL));
	say_clock(script, guard, data);
	say_stamp(script, guard, data, id);
	say(script, STORES "%sSTG.E.64.STRONG.GPU [R%d+%zu], R%d", guard, address,
	    offsetof(struct stamps, cells), data);
	say(script, "[stall=2 read=0] %s%s.E.ADD.STRONG.GPU [R%d+%d], R%d", guard,
	    reduction_mnemonic(bench), address, BALANCE_AT, threads);
	say_label(script, "recorded");
}
