/* Where in the source each instruction comes from, for code built with -lineinfo or -G. */
#pragma once

#include "base/text.h"

struct positions {
	char **places; /* by instruction: "FILE:LINE" where that changes, else NULL */
	size_t count;
};

/* `image` is the module as compiled. Without line information, every place is NULL. */
struct error *positions_read(const struct bytes *image, const char *function, size_t instructions,
			     struct positions *ret);
void positions_free(struct positions *positions);
