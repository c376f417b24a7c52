/* Allocation and small helpers. Running out of memory is fatal. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index, first_index)                                                     \
	__attribute__((format(printf, format_index, first_index)))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

/*
 * Adds a zeroed element to a heap array and gives its address. The capacity follows from the count,
 * so the array must have been grown by APPEND alone. The count may be lowered freely.
 */
#define APPEND(array, count)                                                                       \
	((__typeof__(array))append_element(&(array), &(count), sizeof(__typeof__(*(array)))))
void *append_element(void *array, size_t *count, size_t size);

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0)
	__attribute__((returns_nonnull));

/* Appends to a heap string, which may start as NULL. */
void append_text(char **text, const char *format, ...) PRINTF_LIKE(2, 3);

bool starts_with(const char *text, const char *prefix);

/* The variable's value, or NULL when it is unset or empty. */
const char *env_value(const char *name);

/* For qsort() and bsearch(). */
static inline int compare_uint64(const void *one, const void *other)
{
	uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
	return (a > b) - (a < b);
}
