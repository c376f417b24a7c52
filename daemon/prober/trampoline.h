/* All that one probe puts on the GPU: its counters, its hook, and the code to which its site jumps.
 */
#pragma once

#include "prober/hook.h"
#include "prober/script.h"

/* Offsets count from the payload's start. */
struct trampoline {
	struct payload payload;
	struct script script; /* its code, which is yet to be assembled */
	uint64_t counters, stamps, code, code_size;
	uint64_t displaced; /* the new position of the site's instruction */
	uint64_t target;    /* the displaced instruction's branch target, or 0 */
	uint32_t stack;	    /* the bytes that it needs below the kernel's */
};

/* `hook` may be NULL. Call trampoline_free() even after an error. */
struct error *trampoline_make(const struct stage *stage, const struct footing *footing,
			      const struct recipe *recipe, struct hook *hook,
			      struct words *warnings, struct trampoline *ret);

/* Makes a timing probe for a kernel's entry, whose payload holds struct stamps, or for an exit. */
void trampoline_make_stamp(const struct stage *stage, const struct footing *footing,
			   struct trampoline *ret);

/* Makes the stack pointer usable, and the registers safe to save. */
void trampoline_say_stack(struct script *script, const struct stage *stage, bool at_entry);

/* Emits the jump back to the instruction after that line of the linear listing. */
void trampoline_say_return(struct script *script, const struct stage *stage, size_t index);

/* Resolves the payload's fixups, once its addresses are known. */
void trampoline_finish(struct trampoline *trampoline, uint64_t base, uint64_t ring,
		       uint64_t stamps);
void trampoline_free(struct trampoline *trampoline);
