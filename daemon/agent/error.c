/*
 * The agent's errors. It must not end its program when memory runs out, so they are not allocated:
 * there is one, which is made under the agent's lock and never freed.
 */
#include <stdio.h>

#include "wire/wire.h"

struct error *error_new(enum error_code code, const char *format, ...)
{
	static union {
		struct error error;
		char room[sizeof(struct error) + WIRE_TEXT_SIZE];
	} only;
	va_list args;
	va_start(args, format);
	vsnprintf(only.room + offsetof(struct error, message), WIRE_TEXT_SIZE, format, args);
	va_end(args);
	only.error.code = code;
	return &only.error;
}
