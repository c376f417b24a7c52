#include "worker/fault.h"

#include <stdio.h>

#include "worker/resident.h"
#include "worker/rm_send.h"
#include "worker/session.h"
#include "worker/warps.h"

enum { WORDS = 2 };

/* Where the halted warp will resume. `pc` is 0 if no warp is halted. */
static struct {
	uint64_t pc;
	uint32_t device;
	CUDBGException_t exception;
} halted;

static enum fault_kind kind_of(CUDBGException_t exception)
{
	switch (exception) {
	case CUDBG_EXCEPTION_NONE:
		return FAULT_TRAP;
	case CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION:
		return FAULT_INSTRUCTION;
	case CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS:
		return FAULT_MISALIGNED;
	case CUDBG_EXCEPTION_WARP_INVALID_PC:
		return FAULT_PC;
	case CUDBG_EXCEPTION_WARP_ASSERT:
		return FAULT_ASSERTION;
	case CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS:
	case CUDBG_EXCEPTION_WARP_INVALID_ADDRESS_SPACE:
		return FAULT_OUT_OF_RANGE;
	case CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS:
		return FAULT_UNMAPPED;
	default:
		return FAULT_OTHER;
	}
}

static const char *const kind_names[] = {
	[FAULT_OTHER] = "exception",
	[FAULT_TRAP] = "trap",
	[FAULT_INSTRUCTION] = "illegal instruction",
	[FAULT_MISALIGNED] = "misaligned address",
	[FAULT_PC] = "invalid program counter",
	[FAULT_ASSERTION] = "failed assertion",
	[FAULT_OUT_OF_RANGE] = "illegal address",
	[FAULT_UNMAPPED] = "illegal address",
};

struct culprit {
	uint32_t device;
	struct thread first; /* a thread that has faulted, or else any thread */
	uint32_t lanes;	     /* the lanes of that thread's warp that are at the same address */
};

static void find_culprit(void *context, const struct thread *thread)
{
	struct culprit *culprit = context;
	const struct thread *first = &culprit->first;
	if (thread->device != culprit->device)
		return;
	if (!first->pc || (thread->faulted && !first->faulted))
		*culprit = (struct culprit){ culprit->device, *thread };
	if (thread->sm == first->sm && thread->slot == first->slot && thread->pc == first->pc)
		culprit->lanes |= UINT32_C(1) << thread->lane;
}

/* *is_halted is false if the fault's warp has exited, so that the GPU runs on. */
static bool read_fault(uint32_t device, struct gpu_fault *fault, bool *is_halted)
{
	CUDBGException_t exception = CUDBG_EXCEPTION_NONE;
	uint64_t sms[CUDBG_MAX_SMS / 64] = { 0 };
	uint32_t sm_count = 0;
	bool any = false;
	if (session.api->getNumSMs(device, &sm_count) || sm_count > CUDBG_MAX_SMS ||
	    session.api->readDeviceExceptionState(device, sms, (sm_count + 63) / 64))
		return false;
	*fault = (struct gpu_fault){ .device = session_ordinal(device) };
	for (uint32_t sm = 0; sm < sm_count && !fault->pc; sm++) {
		uint64_t pc;
		bool valid = false;
		if (!(sms[sm / 64] >> sm % 64 & 1))
			continue;
		any = true;
		if (!session.api->readSmException(device, sm, &exception, &pc, &valid) && valid)
			fault->pc = pc;
	}
	struct culprit culprit = { device };
	autofree struct error *unlisted = warps_walk(find_culprit, &culprit);
	if (!any && !culprit.first.has_trapped)
		return false;
	*is_halted = unlisted || culprit.first.faulted || !fault->pc;
	if (culprit.first.faulted) {
		fault->warp = warps_describe(&culprit.first);
		fault->warp.lanes = culprit.lanes;
		halted = (__typeof__(halted)){ culprit.first.pc, device, exception };
	}
	/*
	 * A fault from before the attach has no address, but its warps are still where they
	 * faulted.
	 */
	if (culprit.first.error_pc || !fault->pc)
		fault->pc = culprit.first.error_pc ? culprit.first.error_pc : culprit.first.pc;
	fault->kind = kind_of(exception);
	/* The warp is past its trap, or past its call of the driver's routine. */
	if ((fault->kind == FAULT_ASSERTION || !any) && fault->pc)
		fault->pc -= INSTRUCTION_SIZE;
	fault->warp.pc = fault->pc;
	fault->page = fault->kind == FAULT_UNMAPPED ? rm_faulted_page() : NO_PAGE;
	snprintf(fault->cause, sizeof fault->cause, "%s", kind_names[fault->kind]);
	return true;
}

bool fault_notice(void)
{
	struct gpu_fault fault;
	bool is_halted = false;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES && !is_halted; device++) {
		if (!(session.suspended >> device & 1) || !read_fault(device, &fault, &is_halted))
			continue;
		if (!session.status->faulted) {
			session.status->fault = fault;
			session.faulted_at = now_ms();
		}
		session.status->faulted = true;
		is_halted |= session.is_catching;
	}
	return is_halted;
}

/*
 * Encodes a store to address 0 or 1, or a trap, followed by a branch back to it. Each instruction
 * waits for all earlier ones.
 */
static void make_loop(enum fault_kind kind, bool is_hopper_or_later, uint64_t words[WORDS][2])
{
	bool stores = kind != FAULT_TRAP && kind != FAULT_ASSERTION && kind != FAULT_OTHER;
	words[0][0] = !stores			 ? 0x000000040000795c
		      : kind == FAULT_MISALIGNED ? 0x000001ffff007386
						 : 0x000000ffff007386;
	words[0][1] = stores ? 0x03ffde0000100900 : 0x03ffde0000300000;
	words[1][0] = is_hopper_or_later ? 0xfffffffc00f87947 : 0xffffffe000007947;
	words[1][1] = 0x03ffde000383ffff;
}

static struct error *put_in_kernel(const void *words)
{
	/* The breakpoint that finds the code goes on the instruction after the loop. */
	struct code_unit unit = { .address = halted.pc, .size = (WORDS + 1) * INSTRUCTION_SIZE };
	for (size_t i = 0; i < session.module_count; i++)
		if (session.modules[i].info.device == halted.device)
			unit.module = session.modules[i].info.serial;
	TRY(resident_learn(&unit));
	return resident_put(&unit, 0, words, WORDS * INSTRUCTION_SIZE);
}

void fault_repeat(void)
{
	enum { HOPPER = 90 };
	enum fault_kind kind = kind_of(halted.exception);
	uint64_t words[WORDS][2];
	char type[16] = "sm_";
	/*
	 * An illegal instruction or an invalid PC needs no loop, since a warp cannot get past it.
	 */
	if (halted.pc && session.trapped && kind != FAULT_INSTRUCTION && kind != FAULT_PC &&
	    !session.api->getSmType(halted.device, type, sizeof type)) {
		make_loop(kind, strtol(type + strlen("sm_"), NULL, 10) >= HOPPER, words);
		/* The warp may be in an arena, which the API does write. */
		if (session.api->writeGlobalMemory(halted.pc, words, sizeof words))
			free(put_in_kernel(words));
	}
	halted.pc = 0;
}
