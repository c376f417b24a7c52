/* nvcc's flags, sorted by the step that needs them. Those about outputs and the host are dropped.
 */
#pragma once

#include "base/error.h"
#include "base/words.h"

struct flags {
	struct words folders;	  /* to include from; absolute */
	struct words own_folders; /* those of them that are not the system's */
	struct words options;	  /* for nvcc, each a single word */
	struct words assembler;	  /* for ptxas */
	char *preamble;		  /* lines that stand for flags, to go before the source */
};

/* Adds to `flags`. Relative paths count from `folder`. */
struct error *flags_add(struct flags *flags, const struct words *given, const char *folder);
void flags_free(struct flags *flags);

/* Whether NVRTC can do without an option. */
bool flag_is_for_host(const char *option);

/* Adds options that are for ptxas itself. */
struct error *flags_add_for_ptxas(struct flags *flags, const struct words *given);

/* The lines of C++ that the flags' macros and included files stand for. */
char *flags_as_source(const struct flags *flags);
