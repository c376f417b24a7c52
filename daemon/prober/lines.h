/* Places that are given as FILE:LINE. */
#pragma once

#include "prober/stage.h"

/* The instructions that one loaded function has for the line. */
struct line_code {
	uint64_t function; /* its address */
	uint64_t *offsets; /* rising */
	size_t count;
};

struct line_codes {
	struct line_code *items;
	size_t count;
};

bool is_source_line(const char *place);

/*
 * Finds at least one function with code for the line, or fails. It runs a command of its own, and
 * releases the lock. Call line_codes_free() even after an error.
 */
struct error *line_codes_find(struct program_lock *lock, const char *place, struct line_codes *ret);
void line_codes_free(struct line_codes *codes);
