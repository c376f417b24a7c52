/* The code at one site of the watch for NaNs. Without a bad value it runs a few instructions. */
#pragma once

#include "finder/reals.h"
#include "prober/script.h"
#include "prober/stage.h"

/* The board's address is the payload's first service. */
#define PLACE_BOARD PLACE_SERVICE

enum { ENTRY_REGISTERS = 6, TRIPWIRE_STACK = 32 };

struct tripwire {
	enum tripwire_kind { TRIPWIRE_ENTRY, TRIPWIRE_STORE, TRIPWIRE_RESULT } kind;
	uint32_t site, entry; /* its own number and, for a store, that of its kernel's entry */
	size_t line;
	/* What its events record: a store's values, or an instruction's result and then its
	 * operands.
	 */
	struct real_operand values[1 + MOST_REALS];
	size_t value_count;
};

void tripwire_say(const struct tripwire *tripwire, const struct stage *stage,
		  const struct footing *footing, bool with_inf, struct script *script);
