/* SASS text in the making, with notes of where addresses go once they are known. */
#pragma once

#include "cubin/word.h"
#include "linker/payload.h"
#include "sass/encoding_table.h"

/* Control fields. Each of these waits for all that came before. */
#define AFTER_ALL "wait=0,1,2,3,4,5"
#define PLAIN "[stall=15 " AFTER_ALL "] "
#define LOADS "[stall=2 write=0 " AFTER_ALL "] "
#define STORES "[stall=2 read=0 " AFTER_ALL "] "

/* These wait for nothing: before a plain use of a result, and for a request. */
#define SOON "[stall=6] "
#define ASKS "[stall=2 write=0] "

/* Stands for the probe's ring, until that has an address. */
#define PLACE_RING PLACE_UNKNOWN

/* Starts as { arch }. */
struct script {
	uint32_t arch;
	char *text;
	size_t count;	      /* of instructions */
	struct fixup *fixups; /* counted from its start */
	size_t fixup_count;
	struct payload *payload; /* with `at`, where it goes */
	uint64_t at;
};

/* One instruction, which starts with its control fields. */
void say(struct script *script, const char *format, ...) PRINTF_LIKE(2, 3);
void say_word(struct script *script, word_t word);
void say_label(struct script *script, const char *name);

/* These two start with the control fields too. `addend` is SASS, such as -0x10 or -R4. */
void say_add(struct script *script, const char *control, int sum, int augend, const char *addend);
void say_address(struct script *script, const char *control, int pair, struct place place);

/* For the instruction that is said next. */
void script_fix(struct script *script, enum fixup_kind kind, struct place place);

/* Reserves space for it at the payload's end, and gives its offset. */
uint64_t script_reserve(struct script *script, struct payload *payload);

/* Fills those allocations. All at once, since each go may run nvdisasm. */
struct error *scripts_assemble(const struct script *const *scripts, size_t count,
			       const struct progress *progress);
void script_free(struct script *script);
