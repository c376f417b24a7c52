#include "prober/stamps.h"

#include "cubin/encode.h"

/* Every warp runs some of this, so it waits no longer than it must. */
#define SOON "[stall=6] "
#define ASKS "[stall=2 write=0] "
#define ANSWERED "[stall=6 wait=0] "

#define MASK_THEN_OR "0xea"

enum { GRID_IN_WORD = STAMP_GRID_AT - 32 };

/* No GPU starts more at once. */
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

/*
 * Uses up the pair that say_block() has left. Makes the address pair that of the warp's cell, less
 * the cells' offset, and leaves the grid id in `spare`, shifted as in a stamp's upper word.
 */
static void say_cell(struct script *script, const char *guard, int pair, int address, int spare)
{
	autofree char *control = xasprintf(SOON "%s", guard);
	int cell = pair, lane = pair + 1;
	say(script, ASKS "%sLDC R%d, c[0x0][%#x]", guard, spare,
	    (unsigned)launch_constants_of(script->arch).grid_id);
	say_address(script, control, address, (struct place){ PLACE_STAMPS });
	say(script, "%sLOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", control, cell, cell,
	    STAMP_BLOCKS - 1);
	say(script, ANSWERED "%sLOP3.LUT R%d, R%d, %#x, RZ, 0xc0, !PT", guard, lane, spare,
	    STAMP_LANES - 1);
	say(script, "%sIMAD R%d, R%d, %#x, R%d", control, cell, cell, STAMP_LANES, lane);
	say(script, "%sIMAD R%d, R%d, %#x, RZ", control, spare, spare, 1U << GRID_IN_WORD);
	say(script, "%sIMAD.WIDE.U32 R%d, R%d, %#zx, R%d", control, address, cell, sizeof(uint64_t),
	    address);
}

/* Turns the time in the pair into a stamp, with the grid id as say_cell() has left it. */
static void say_stamp(struct script *script, const char *guard, int pair, int grid)
{
	say(script, SOON "%sLOP3.LUT R%d, R%d, %#x, R%d, " MASK_THEN_OR ", !PT", guard, pair + 1,
	    pair + 1, (1U << GRID_IN_WORD) - 1, grid);
}

/* Lets only the blocks of a launch's first wave go on, with the block's number in R0 and R6. */
static void say_first_wave(struct script *script)
{
	/* Most blocks of a large grid get away with this first test. */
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

/* Leaves P0 set in the first thread of each of the first blocks. It changes R2, R3 and R9. */
static void say_choice(struct script *script)
{
	static const int axes[] = { 2, 3, 9 };
	for (int i = 0; i < 3; i++)
		say(script, ASKS "S2R R%d, SR_TID.%c", axes[i], 'X' + i);
	say(script, ANSWERED "LOP3.LUT R2, R2, R3, R9, 0xfe, !PT");
	say(script, PLAIN "ISETP.EQ.AND P0, PT, R2, RZ, PT");
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R0, %d, P0", STAMP_BLOCKS);
}

void say_start(struct script *script)
{
	say_first_wave(script);
	say_clock(script, "", 4);
	say_choice(script);
	say_cell(script, "", 6, 10, 8);
	say_stamp(script, "", 4, 8);
	/* Every warp waits for this load, so that one that ends at once is too late to spoil it. */
	say(script, ASKS "LDG.E.64.STRONG.SYS R6, [R10+%zu]", offsetof(struct stamps, cells));
	say_address(script, SOON, 2, (struct place){ PLACE_STAMPS });
	say(script, SOON "MOV R8, 0x1");
	say(script, SOON "MOV R9, RZ");
	say(script, ASKS "@P0 ATOMG.E.ADD.64.STRONG.GPU PT, R8, [R2], R8");
	say(script, PLAIN "ISETP.NE.AND P1, PT, R0, RZ, PT");
	say(script, SOON "LOP3.LUT R9, R9, %#x, RZ, 0xc0, !PT", STAMP_TURN);
	say(script, SOON "LOP3.LUT R4, R4, %#x, R9, " MASK_THEN_OR ", !PT", ~(unsigned)STAMP_FLAGS);
	say(script, SOON "@!P1 LOP3.LUT R4, R4, %#x, RZ, 0xfc, !PT", STAMP_FIRST);
	say(script, PLAIN "ISETP.LT.U32.AND P0, PT, R8, %d, P0", STAMP_LAUNCHES * STAMP_BLOCKS);
	say(script, SOON "IMAD.WIDE.U32 R2, R8, %#zx, R2", sizeof(struct stamp_pair));
	say(script, STORES "@P0 STG.E.128 [R2+%zu], R4", offsetof(struct stamps, log));
	say_label(script, "recorded");
}

void say_end(struct bench *bench, const char *guard, int predicate)
{
	struct script *script = &bench->script;
	const struct footing *footing = &bench->footing;
	if (*guard && predicate >= 0) {
		say(script, PLAIN "VOTE.ANY P%d, %s", predicate, guard + strlen("@"));
		say(script, SOON "@!P%d BRA recorded", predicate);
	}
	say_block(script, guard, footing->data, footing->address, footing->spare);
	say_cell(script, guard, footing->data, footing->address, footing->spare);
	say_clock(script, guard, footing->data);
	say_stamp(script, guard, footing->data, footing->spare);
	say(script, STORES "%sSTG.E.64 [R%d+%zu], R%d", guard, footing->address,
	    offsetof(struct stamps, cells), footing->data);
	say_label(script, "recorded");
}
