/* Loads, stores and the flow of control. */
#include <stdio.h>
#include <string.h>

#include "instruction.h"

enum opcode {
	ULDC = 0x0b9,
	ULDC_INDEXED = 0x0bb,
	CALL_ABS = 0x143,
	CALL_REL = 0x144,
	BRA = 0x147,
	BRX = 0x149,
	JMP = 0x14a,
	EXIT = 0x14d,
	LEPC = 0x14e,
	RET = 0x150,
	BRXU = 0x158,
	BPT = 0x15c,
	LD = 0x180,
	LDG = 0x181,
	LDC = 0x182,
	LDL = 0x183,
	LDS = 0x184,
	ST = 0x185,
	STG = 0x186,
	STL = 0x187,
	STS = 0x188,
	REDG = 0x18e,
	ATOMG = 0x1a8,
	ATOMG_CAS = 0x1a9,
};

uint64_t read_constant(const struct instruction *in, int handle_field, uint64_t index)
{
	uint64_t value = 0, offset = (uint16_t)(bits(in, 38, 16) + index), bank = bits(in, 54, 5);
	uint64_t handle = pair_of(in->warp->ur, bits(in, handle_field, 6), URZ);
	bool in_window = handle_field && bits(in, 91, 1);
	uint64_t base = in_window ? handle << 13 >> 7 : in->grid->banks[bank % BANK_COUNT];
	if (!in_window && !bank && offset <= BANK_SIZE - sizeof value)
		memcpy(&value, in->grid->bank + offset, sizeof value);
	else if (machine_region(base + offset, 4) && (!in_window || offset < handle >> 51 << 4))
		memcpy(&value, machine_bytes(base + offset), sizeof value);
	return value;
}

static void *resolve(struct warp *warp, uint64_t address, size_t size)
{
	uint64_t offset = address - LOCAL_BASE - (STACK_TOP - sizeof warp->stack);
	if (offset <= sizeof warp->stack - size)
		return warp->stack + offset;
	void *place = gpu_resolve(address, size);
	warp->bad_address = place || warp->lateness ? warp->bad_address : address;
	return place;
}

/* Narrow loads are taken as unsigned. */
static size_t width(const struct instruction *in)
{
	uint64_t code = bits(in, 73, 3);
	return code > 4 ? 4 << (code - 4) : 1 << code / 2;
}

static CUDBGException_t transfer(const struct instruction *in, void *place, bool store)
{
	uint64_t index = bits(in, store ? 32 : 16, 8);
	uint32_t zero[4] = { 0 }, *registers = index == RZ ? zero : &in->warp->r[index];
	if (!place || (uintptr_t)place % width(in))
		return place ? CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS
			     : CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS;
	if (index != RZ && index + (width(in) + 3) / 4 > in->grid->registers - 2)
		return CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION;
	*registers *= store;
	memcpy(store ? place : registers, store ? registers : place, width(in));
	return CUDBG_EXCEPTION_NONE;
}

static void *resolve_shared(const struct instruction *in, uint64_t offset, int uniform_field)
{
	uint32_t address =
		(uint32_t)(in->a + offset +
			   (bits(in, 91, 1) ? pair_of(in->warp->ur, bits(in, uniform_field, 6), URZ)
					    : 0));
	return address + width(in) <= in->grid->shared_size ? in->warp->shared + address : NULL;
}

/* Only 64-bit sums and maxima. */
static CUDBGException_t reduce(const struct instruction *in, uint64_t *place, bool returns)
{
	enum { WIDE = 2, MAXIMUM = 2 };
	uint64_t operand = pair_of(in->warp->r, bits(in, 32, 8), RZ);
	if (!place || bits(in, 73, 3) != WIDE)
		return place ? CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION
			     : CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS;
	if (returns)
		set(in, *place, true);
	*place = bits(in, 87, 3) != MAXIMUM ? *place + operand
		 : *place > operand	    ? *place
					    : operand;
	return CUDBG_EXCEPTION_NONE;
}

static CUDBGException_t update_word(const struct instruction *in, uint32_t *place,
				    enum opcode opcode)
{
	bool swaps = opcode == ATOMG_CAS;
	uint32_t operand = (uint32_t)pair_of(in->warp->r, bits(in, 32, 8), RZ),
		 old = place ? *place : 0;
	if (!place)
		return CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS;
	enum { EXCHANGE = 8 };
	*place = !swaps		  ? (bits(in, 87, 4) == EXCHANGE ? 0 : old) + operand
		 : old == operand ? (uint32_t)pair_of(in->warp->r, bits(in, 64, 8), RZ)
				  : old;
	if (opcode != REDG)
		set(in, old, false);
	return CUDBG_EXCEPTION_NONE;
}

bool run_memory(const struct instruction *in, CUDBGException_t *exception)
{
	enum opcode opcode = (enum opcode)bits(in, 0, 9);
	uint64_t offset = (uint64_t)signed_bits(in, 40, 24);
	bool wide = bits(in, 73, 3) == 5;
	switch (opcode) {
	case LD:
	case LDG:
	case ST:
	case STG:
		*exception =
			transfer(in, resolve(in->warp, in->a + offset, width(in)), opcode >= ST);
		return true;
	case LDL:
	case STL:
		*exception = transfer(
			in, resolve(in->warp, LOCAL_BASE + (uint32_t)(in->a + offset), width(in)),
			opcode == STL);
		return true;
	case LDS:
	case STS:
		*exception = transfer(in, resolve_shared(in, offset, opcode == STS ? 64 : 32),
				      opcode == STS);
		return true;
	case REDG:
	case ATOMG:
	case ATOMG_CAS:
		*exception =
			!bits(in, 73, 3)
				? update_word(in, gpu_resolve(in->a + offset, sizeof(uint32_t)),
					      opcode)
				: reduce(in, gpu_resolve(in->a + offset, sizeof(uint64_t)),
					 opcode == ATOMG);
		return true;
	case LDC:
		set(in,
		    read_constant(in, 24,
				  bits(in, 91, 1) ? pair_of(in->warp->r, bits(in, 64, 8), RZ)
						  : in->a),
		    wide);
		return true;
	case ULDC:
	case ULDC_INDEXED:
		set(in, opcode == ULDC ? read_constant(in, 24, 0) : read_constant(in, 0, in->a),
		    wide);
		return true;
	default:
		return false;
	}
}

/* Only %u is understood. Its own stack is at the very top, wherever the kernel has put its. */
static void print(struct warp *warp)
{
	uint64_t values = pair_of(warp->r, 6, RZ);
	memset(warp->stack + STACK_SIZE, 0x5a, SERVICE_STACK);
	for (const char *format = gpu_resolve(pair_of(warp->r, 4, RZ), 1); *format; format++) {
		if (*format != '%') {
			putchar(*format);
			continue;
		}
		printf("%u", *(uint32_t *)resolve(warp, values, 4));
		values += 4;
		format++;
	}
}

bool run_control(const struct instruction *in)
{
	struct warp *warp = in->warp;
	enum opcode opcode = (enum opcode)bits(in, 0, 9);
	uint64_t target = 4 * ((uint64_t)signed_bits(in, 34, 48) << 8 | bits(in, 16, 8));
	bool through = bits(in, 9, 3) == 1 || opcode == RET || opcode == BRX;
	bool absolute = opcode == CALL_ABS || opcode == JMP || (opcode == RET && bits(in, 85, 1));
	switch (opcode) {
	case LEPC:
		set(in, warp->pc + (uint64_t)signed_bits(in, 24, 58), true);
		return true;
	case BPT:
		warp->is_broken = true;
		return true;
	case EXIT:
		warp->live = !predicate(in, 87);
		return true;
	case BRXU:
		warp->pc += target + pair_of(warp->ur, bits(in, 24, 6), URZ);
		return true;
	case BRA:
	case BRX:
	case JMP:
	case CALL_ABS:
	case CALL_REL:
	case RET:
		if (predicate(in, 87))
			warp->pc = (absolute ? 0 : warp->pc) + target + (through ? in->a : 0);
		if (warp->pc == PRINT_SERVICE) {
			if (machine->can_print)
				print(warp);
			warp->pc = pair_of(warp->r, 20, RZ);
		}
		return true;
	default:
		return false;
	}
}
