/*
 * The agent's replacements for the functions of base/. The agent must not abort the program when
 * memory runs out, so errors are not allocated: one static error is rewritten under the agent's
 * lock.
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

/* `ms` must be below a second. A signal may cut the sleep short, so callers recheck the clock. */
void sleep_ms(double ms)
{
	nanosleep(&(struct timespec){ .tv_nsec = (long)(ms * 1e6) }, NULL);
}
