/* Telling a client what a long request is doing. */
#pragma once

#include "base/base.h"

/* Reports work that takes long enough to notice. */
struct progress {
	void (*report)(const struct progress *, const char *text);
};

void progress_say(const struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);
