/* The code at one site of the watch for NaNs. Without a bad value it runs a few instructions. */
#pragma once

#include "finder/reals.h"
#include "prober/script.h"
#include "prober/stage.h"

/* The event log's address is the payload's first service. */
#define PLACE_EVENT_LOG PLACE_SERVICE

enum { ENTRY_REGISTERS = 6, NAN_PROBE_STACK = 32 };

struct nan_probe {
	enum nan_probe_kind { NAN_PROBE_ENTRY, NAN_PROBE_STORE, NAN_PROBE_RESULT } kind;
	uint32_t site, entry; /* its own number and, for a store, that of its kernel's entry */
	size_t line;
	/*
	 * The values that its events record: a store's data, or an instruction's result and then
	 * its operands.
	 */
	struct real_operand values[1 + MOST_REALS];
	size_t value_count;
};

void nan_probe_say(const struct nan_probe *nan_probe, const struct stage *stage,
		   const struct footing *footing, bool with_inf, struct script *script);
