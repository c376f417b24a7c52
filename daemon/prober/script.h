/* A script is SASS text under construction, with fixups for addresses that are not yet known. */
#pragma once

#include "cubin/word.h"
#include "linker/payload.h"
#include "sass/encoding_table.h"

/* Control fields. Each of these waits on all scoreboard barriers. */
#define AFTER_ALL "wait=0,1,2,3,4,5"
#define PLAIN "[stall=15 " AFTER_ALL "] "
#define LOADS "[stall=2 write=0 " AFTER_ALL "] "
#define STORES "[stall=2 read=0 " AFTER_ALL "] "

/*
 * These wait on no barrier. SOON stalls for a fixed-latency result, and ASKS sets write barrier 0.
 */
#define SOON "[stall=6] "
#define ASKS "[stall=2 write=0] "

/* A placeholder for the probe's ring, until the ring has an address. */
#define PLACE_RING PLACE_UNKNOWN

/* Initialise a script as { arch }. */
struct script {
	uint32_t arch;
	char *text;
	size_t count;	      /* of instructions */
	struct fixup *fixups; /* counted from its start */
	size_t fixup_count;
	struct payload *payload; /* the code goes at offset `at` of this payload */
	uint64_t at;
};

/* Appends one instruction, whose text starts with its control fields. */
void say(struct script *script, const char *format, ...) PRINTF_LIKE(2, 3);
void say_word(struct script *script, word_t word);
void say_label(struct script *script, const char *name);

/* These two take the control fields in `control`. `addend` is SASS, such as -0x10 or -R4. */
void say_add(struct script *script, const char *control, int sum, int augend, const char *addend);
void say_address(struct script *script, const char *control, int pair, struct place place);

/* Adds a fixup for the next instruction that is appended. */
void script_fix(struct script *script, enum fixup_kind kind, struct place place);

/* Reserves space for the script's code at the payload's end, and returns its offset. */
uint64_t script_reserve(struct script *script, struct payload *payload);

/*
 * Assembles the scripts into their reserved space. They go together, since each run of the
 * assembler may run nvdisasm.
 */
struct error *scripts_assemble(const struct script *const *scripts, size_t count,
			       const struct progress *progress);
void script_free(struct script *script);
