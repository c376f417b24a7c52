/* The registers that an instruction reads and writes, as far as its text tells. */
#pragma once

#include "sass/syntax.h"

/* Uniform registers are numbered from UNIFORM_BASE on. */
enum { UNIFORM_BASE = 256 };

struct register_run {
	int first, count;
};

struct usage {
	struct register_run written; /* count is 0 when it writes none */
	struct register_run read[MOST_VALUES];
	size_t read_count;
};

struct usage usage_of(const struct instruction *instruction);

/* One more than the highest general register that the instruction reads or writes. */
uint32_t usage_register_count(const struct instruction *instruction);

bool runs_overlap(struct register_run one, struct register_run other);

/* The first register of the run that the instruction reads, or -1. */
int usage_reads(const struct usage *usage, struct register_run run);

/* Whether the result arrives after a time that no stall can cover, on every architecture. */
bool has_variable_latency(const char *shape);

bool is_surface_store(const char *shape);

/*
 * Whether the shape is a store or a reduction, which reads its registers only when its turn in the
 * memory queue comes.
 */
bool reads_in_turn(const char *shape);
