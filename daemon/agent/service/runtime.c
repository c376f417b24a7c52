/*
 * What the agent has in place of base/. It must not end its program when memory runs out, so errors
 * are not allocated: there is one, which is made under the agent's lock and never freed.
 */
#include <stdio.h>
#include <time.h>

#include "wire/channel.h"

struct error *error_new(enum error_code code, const char *format, ...)
{
	static union {
		struct error error;
		char storage[sizeof(struct error) + CHANNEL_TEXT_SIZE];
	} only;
	va_list args;
	va_start(args, format);
	vsnprintf(only.storage + offsetof(struct error, message), CHANNEL_TEXT_SIZE, format, args);
	va_end(args);
	only.error.code = code;
	return &only.error;
}

void free_indirect(void *pointer)
{
	void *value;
	memcpy(&value, pointer, sizeof value);
	free(value);
}

double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* For less than a second. Each caller looks at the clock afterwards, so a signal may cut it short.
 */
void sleep_ms(double ms)
{
	nanosleep(&(struct timespec){ .tv_nsec = (long)(ms * 1e6) }, NULL);
}
