/* Where in the source each instruction comes from, for code built with -lineinfo or -G. */
#pragma once

#include "base/text.h"
#include "base/words.h"

struct positions {
	/* By instruction: its "FILE:LINE", and then those of the calls that it was inlined at. */
	struct words *chains;
	size_t count;
};

/*
 * `image` is the module as compiled, and `ret` has an entry for each of the functions. Without line
 * information, every chain is empty. Call positions_free() on each entry even after an error.
 */
struct error *positions_read(const struct bytes *image, const char *const *functions, size_t count,
			     struct positions *ret);
void positions_free(struct positions *positions);

/* The instruction's innermost "FILE:LINE", or NULL. */
const char *positions_at(const struct positions *positions, size_t instruction);

/*
 * The line of the function itself at which the place of positions_own() was inlined, or NULL if
 * that place was not inlined.
 */
const char *positions_caller(const struct positions *positions, size_t instruction);

/*
 * The innermost "FILE:LINE" outside the toolkit's headers. If there is none, the result of
 * positions_at().
 */
const char *positions_own(const struct positions *positions, size_t instruction);
