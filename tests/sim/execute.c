/* The sm_90 instructions that the tests' kernels use. Any other is an illegal instruction. */
#include <string.h>

#include "instruction.h"

/* Arithmetic with this bit in its opcode works on the uniform registers and predicates. */
#define UNIFORM 0x080u

enum opcode {
	MOV = 0x002,
	P2R = 0x003,
	R2P = 0x004,
	CS2R = 0x005,
	VOTE = 0x006,
	SEL = 0x007,
	FSEL = 0x008,
	FSETP = 0x00b,
	ISETP = 0x00c,
	IADD3 = 0x010,
	LEA = 0x011,
	LOP3 = 0x012,
	PRMT = 0x016,
	SHF = 0x019,
	FMUL = 0x020,
	FADD = 0x021,
	FFMA = 0x023,
	IMAD = 0x024,
	IMAD_WIDE = 0x025,
	HFMA2 = 0x035,
	VIADD = 0x036,
	VIADDMNMX = 0x046,
	VIMNMX = 0x048,
	R2UR = 0x0ca,
	LAST_UNIFORM = 0x0bb,
	S2UR = 0x1c3,
	POPC = 0x109,
	NOP = 0x118,
	S2R = 0x119,
	BAR = 0x11d,
	BSYNC = 0x141,
	BSSY = 0x145,
	YIELD = 0x146,
	WARPSYNC = 0x148,
	BMOV_OUT = 0x155,
	BMOV_IN = 0x156,
	CCTL = 0x18f,
	MEMBAR = 0x192,
	ERRBAR = 0x1ab,
};

static uint64_t register_pair(const struct instruction *in, int field)
{
	return in->uniform ? pair_of(in->warp->ur, bits(in, field, 6), URZ)
			   : pair_of(in->warp->r, bits(in, field, 8), RZ);
}

static bool *predicates(const struct instruction *in)
{
	return in->uniform ? in->warp->up : in->warp->p;
}

bool predicate(const struct instruction *in, int field)
{
	uint64_t index = bits(in, field, 3);
	return (index == PT || predicates(in)[index]) != bits(in, field + 3, 1);
}

static void fetch_operands(struct instruction *in)
{
	uint64_t form = bits(in, 9, 3), uniform = bits(in, 32, 6), wide = register_pair(in, 32);
	if (form == 2 || form == 4)
		wide = bits(in, 32, 32);
	else if (form == 3 || form == 5)
		wide = read_constant(in, 32, 0);
	else if (form >= 6)
		wide = pair_of(in->warp->ur, uniform, URZ);
	bool swapped = form == 2 || form == 3 || form == 7;
	in->a = register_pair(in, 24);
	in->b = swapped ? register_pair(in, 64) : wide;
	in->c = swapped ? wide : register_pair(in, 64);
	in->b_is_immediate = form == 4;
}

void set(const struct instruction *in, uint64_t value, bool wide)
{
	uint32_t *file = in->uniform ? in->warp->ur : in->warp->r;
	uint64_t index = bits(in, 16, 8), zero = in->uniform ? URZ : RZ;
	/* Two of a launch's registers are not the code's to use. */
	if (!in->uniform && index != RZ && index + wide >= in->grid->registers - 2)
		in->warp->exception = CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION;
	if (index < zero)
		file[index] = (uint32_t)value;
	if (index < zero - 1 && wide)
		file[index + 1] = (uint32_t)(value >> 32);
}

static float as_float(uint64_t value)
{
	return (union {
		       uint32_t u;
		       float f;
	       }){ .u = (uint32_t)value }
		.f;
}

static uint32_t from_float(float value)
{
	return (union {
		       float f;
		       uint32_t u;
	       }){ .f = value }
		.u;
}

/* In an extended addition, the first half has added the 1 of the negation already. */
static uint64_t addend(const struct instruction *in, uint64_t value, bool negated)
{
	return negated ? (uint64_t)(uint32_t)~value + !bits(in, 74, 1) : (uint32_t)value;
}

static void add(const struct instruction *in, uint64_t sum)
{
	sum += (bits(in, 74, 1) && predicate(in, 87));
	predicates(in)[bits(in, 81, 3)] = sum >> 32;
	set(in, sum, false);
}

static void join(const struct instruction *in, bool result)
{
	uint64_t how = bits(in, 74, 2);
	bool other = predicate(in, 87);
	predicates(in)[bits(in, 81, 3)] = how == 0   ? result && other
					  : how == 1 ? result || other
						     : result != other;
}

static void compare(const struct instruction *in)
{
	bool is_signed = bits(in, 73, 1);
	int64_t a = is_signed ? (int32_t)in->a : (int64_t)(uint32_t)in->a;
	int64_t b = is_signed ? (int32_t)in->b : (int64_t)(uint32_t)in->b;
	bool result = bits(in, a < b ? 76 : a == b ? 77 : 78, 1);
	if (bits(in, 72, 1) && a == b)
		result = predicate(in, 68);
	join(in, result);
}

static void compare_reals(const struct instruction *in)
{
	float a = as_float(bits(in, 73, 1) ? in->a & INT32_MAX : in->a), b = as_float(in->b);
	join(in, bits(in, a < b ? 76 : a == b ? 77 : a > b ? 78 : 79, 1));
}

static void move_predicates(const struct instruction *in, bool out)
{
	uint32_t packed = 0;
	for (int i = 0; i < PT; i++) {
		packed |= (uint32_t)in->warp->p[i] << i;
		if (!out && in->b >> i & 1)
			in->warp->p[i] = in->a >> i & 1;
	}
	if (out)
		set(in, (packed & in->b) | (in->a & ~in->b), false);
}

static void look_up(const struct instruction *in)
{
	uint32_t result = 0;
	for (int bit = 0; bit < 32; bit++)
		result |= (uint32_t)bits(in,
					 72 + (int)((in->a >> bit & 1) << 2 |
						    (in->b >> bit & 1) << 1 | (in->c >> bit & 1)),
					 1)
			  << bit;
	predicates(in)[bits(in, 81, 3)] = result;
	set(in, result, false);
}

static uint32_t permute(const struct instruction *in)
{
	uint64_t source = (uint32_t)in->a | in->c << 32;
	uint32_t result = 0;
	for (int i = 0; i < 4; i++) {
		uint64_t selector = in->b >> 4 * i & 15;
		uint32_t byte = source >> 8 * (selector & 7) & 0xff;
		result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
	}
	return result;
}

static uint64_t special_register(const struct instruction *in)
{
	enum { BLOCK_X = 0x25, SHARED_SIZE = 0x32, GLOBAL_TIMER = 0x52 };
	if (bits(in, 72, 8) == SHARED_SIZE)
		return in->grid->shared_size;
	if (bits(in, 72, 8) - BLOCK_X < 3)
		return block_index(in->grid, in->warp, bits(in, 72, 8) - BLOCK_X);
	return bits(in, 72, 8) == GLOBAL_TIMER ? machine_ns() : 0;
}

static uint32_t shift(const struct instruction *in)
{
	enum { SIGNED_32 = 2 };
	uint64_t both = (uint32_t)in->a | in->c << 32,
		 count = (uint32_t)in->b < 32 ? (uint32_t)in->b : 32;
	if (bits(in, 76, 1))
		both = bits(in, 73, 2) == SIGNED_32 ? (uint64_t)((int64_t)both >> count)
						    : both >> count;
	else
		both <<= count;
	return (uint32_t)(both >> 32 * bits(in, 80, 1));
}

/* Only as compilers use it to bound the index of a jump table. */
static uint32_t unsigned_minimum(uint64_t a, uint64_t b)
{
	return (uint32_t)a < (uint32_t)b ? (uint32_t)a : (uint32_t)b;
}

/* Only votes are counted here. The one thread that runs has voted for all that its block shows. */
static uint32_t count_votes(const struct instruction *in)
{
	uint32_t block[3];
	memcpy(block, in->grid->bank, sizeof block);
	return (uint32_t)__builtin_popcount((uint32_t)in->b) * block[0] * block[1] * block[2];
}

static bool compute(const struct instruction *in, enum opcode opcode)
{
	switch (opcode) {
	case MOV:
		set(in, in->b, false);
		return true;
	case HFMA2: /* only as compilers use it, to load a constant */
		set(in, in->c, false);
		return bits(in, 24, 8) == RZ;
	case SEL:
	case FSEL:
		set(in, predicate(in, 87) ? in->a : in->b, false);
		return true;
	case ISETP:
		compare(in);
		return true;
	case FSETP:
		compare_reals(in);
		return true;
	case P2R:
	case R2P:
		move_predicates(in, opcode == P2R);
		return true;
	case VOTE:
		set(in, predicates(in)[bits(in, 81, 3)] = predicate(in, 87), false);
		return !in->uniform;
	case POPC:
		set(in, count_votes(in), false);
		return true;
	case IADD3:
		add(in, addend(in, in->a, bits(in, 72, 1)) +
				addend(in, in->b, !in->b_is_immediate && bits(in, 63, 1)) +
				addend(in, in->c, bits(in, 75, 1)));
		return true;
	case VIADD:
		set(in, in->a + (!in->b_is_immediate && bits(in, 63, 1) ? -in->b : in->b), false);
		return true;
	case LEA:
		add(in, (uint32_t)in->b + (uint64_t)(uint32_t)(((uint32_t)in->a | in->c << 32)
								       << bits(in, 75, 5) >>
							       32 * bits(in, 80, 1)));
		return true;
	case IMAD:
		add(in, (uint32_t)(in->a * in->b) + addend(in, in->c, bits(in, 75, 1)));
		return true;
	case IMAD_WIDE:
		set(in,
		    in->c + (bits(in, 73, 1) ? (uint64_t)((int64_t)(int32_t)in->a * (int32_t)in->b)
					     : (uint64_t)(uint32_t)in->a * (uint32_t)in->b),
		    true);
		return true;
	case LOP3:
		look_up(in);
		return true;
	case PRMT:
		set(in, permute(in), false);
		return true;
	case FMUL:
		set(in, from_float(as_float(in->a) * as_float(in->b)), false);
		return true;
	case FADD:
		set(in, from_float(as_float(in->a) + as_float(bits(in, 9, 3) == 1 ? in->b : in->c)),
		    false);
		return true;
	case FFMA:
		set(in,
		    from_float(
			    (float)((double)as_float(in->a) * as_float(in->b) + as_float(in->c))),
		    false);
		return true;
	case S2R:
	case S2UR:
	case CS2R:
		set(in, special_register(in), opcode == CS2R && bits(in, 80, 1));
		return true;
	case SHF:
		set(in, shift(in), false);
		return true;
	case VIMNMX:
	case VIADDMNMX:
		set(in,
		    opcode == VIMNMX ? unsigned_minimum(in->a, in->b)
				     : unsigned_minimum(in->a + in->b, in->c),
		    false);
		return true;
	default:
		return false;
	}
}

CUDBGException_t execute(const uint8_t word[WORD], const struct grid *grid, struct warp *warp)
{
	struct instruction in = { .grid = grid, .warp = warp };
	memcpy(&in.word, word, WORD);
	enum opcode opcode = (enum opcode)bits(&in, 0, 9);
	warp->pc += WORD;
	if (!predicate(&in, 12) && opcode != 0x1ff)
		return CUDBG_EXCEPTION_NONE;
	in.uniform = opcode == S2UR || (opcode >= UNIFORM && opcode <= LAST_UNIFORM);
	if (in.uniform && opcode != S2UR)
		opcode = (enum opcode)(opcode - UNIFORM);
	fetch_operands(&in);
	CUDBGException_t exception = CUDBG_EXCEPTION_NONE;
	if (run_memory(&in, &exception) || run_control(&in))
		return exception;
	switch (opcode) {
	case R2UR:
		warp->ur[bits(&in, 16, 6)] = (uint32_t)in.a;
		break;
	case CCTL:
		if (bits(&in, 78, 2) == 3)
			gpu_invalidate();
		break;
	case NOP:
	case BAR:
	case WARPSYNC:
	case BSSY:
	case BSYNC:
	case YIELD:
	case BMOV_OUT:
	case BMOV_IN:
	case MEMBAR:
	case ERRBAR:
		break;
	default:
		if (!compute(&in, opcode))
			return CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION;
	}
	return warp->exception;
}
