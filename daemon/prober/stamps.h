/*
 * The code by which probes time a kernel. A warp that ends stores the time in a cell, which its
 * block's number and its launch's grid id choose. The first blocks of a launch have one cell each,
 * and log what an earlier launch has left there, with their own start. Cells by SM would lose ends,
 * since a launch's first blocks need not reach every SM that its later ones do.
 */
#pragma once

#include "prober/values.h"

/* A block's number counts modulo STAMP_BLOCKS, and a launch's lane is its id modulo STAMP_LANES. */
enum { STAMP_BLOCKS = 256, STAMP_LANES = 16, STAMP_LAUNCHES = 128, STAMP_REGISTERS = 12 };

/* A stamp has nanoseconds below this bit, and the grid id's low bits from it on. */
enum { STAMP_GRID_AT = 48 };

/* In place of its lowest bits, a start has the log's turn, and a mark for a launch's block 0. */
enum { STAMP_TURN = 0xf, STAMP_FIRST = 0x10, STAMP_FLAGS = STAMP_TURN | STAMP_FIRST };

struct stamps {
	uint32_t logged, turn;
	uint64_t rest_of_line[15];
	uint64_t cells[STAMP_BLOCKS][STAMP_LANES];
	struct stamp_pair {
		uint64_t start, end;
	} log[STAMP_LAUNCHES * STAMP_BLOCKS];
};

/* Stands for the stamps, until those have an address. */
#define PLACE_STAMPS PLACE_SERVICE

/* At a kernel's entry, where it takes the lowest STAMP_REGISTERS. */
void say_start(struct script *script);

/*
 * Changes registers only in the threads that the guard, such as "@P0 " or "", lets through. With a
 * predicate to spare, and not -1, a warp that has no such thread skips nearly all of it.
 */
void say_end(struct bench *bench, const char *guard, int predicate);
