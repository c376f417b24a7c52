/*
 * The code by which probes time a kernel. A warp that ends cannot tell which launch it belongs to,
 * so it just stores the time in its SM's cell. The first blocks of a launch reach every SM before
 * any warp of that launch ends there, and each of them logs the cell, with its own start.
 */
#pragma once

#include "prober/values.h"

enum { STAMP_SMS = 256, STAMP_LAUNCHES = 128, STAMP_REGISTERS = 12 };

/* Times are in nanoseconds. */
struct stamps {
	uint64_t logged, rest_of_line[15];
	uint64_t cells[STAMP_SMS][16];
	struct stamp {
		uint64_t start; /* odd in a launch's first block alone */
		uint64_t end;
	} log[STAMP_LAUNCHES * STAMP_SMS];
};

/* Stands for the stamps, until those have an address. */
#define PLACE_STAMPS PLACE_SERVICE

/* At a kernel's entry, where it takes the lowest STAMP_REGISTERS. */
void say_start(struct script *script);

/* Changes registers only in the threads that the guard, such as "@P0 " or "", lets through. */
void say_end(struct bench *bench, const char *guard);
