/* Scope guards and the clock. Nothing here can abort, so the agent uses this file too. */
#pragma once

#include <stdbool.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define autofree CLEANUP(free_indirect)
#define autoclose CLEANUP(close_indirect)

void free_indirect(void *pointer);
void close_indirect(const int *fd);

/* Takes the value out of a guarded pointer, which is left NULL. */
#define TAKE(pointer) ((__typeof__(pointer))take_indirect(&(pointer)))
void *take_indirect(void *pointer);
int take_fd(int *fd);

/* Milliseconds on the monotonic clock. */
double now_ms(void);
void sleep_ms(double ms);

/* False when the descriptor has not become readable in time. */
bool wait_readable(int fd, double timeout_ms);
