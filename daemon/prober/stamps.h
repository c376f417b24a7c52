/*
 * The code by which probes time a kernel. A warp that ends stores the time in a cell, which its
 * block's number and its launch's grid id choose. The first blocks of a launch have one cell each,
 * and log what an earlier launch has left there, with their own start. Cells by SM would lose ends,
 * since a launch's first blocks need not reach every SM that its later ones do.
 *
 * A cell also has a balance. The first blocks set it to minus the threads that will end there, and
 * each thread that ends adds one, so it is 0 only when they all have. Both count in units of the
 * grid id, made odd, so that another launch's threads cannot stand in for those that still run.
 */
#pragma once

#include "prober/values.h"

/* A block's number counts modulo STAMP_BLOCKS, and a launch's lane is its id modulo STAMP_LANES. */
enum { STAMP_BLOCKS = 256, STAMP_LANES = 16, STAMP_LAUNCHES = 128, STAMP_REGISTERS = 12 };

/* A stamp has nanoseconds below this bit, and the grid id's low bits from it on. */
enum { STAMP_GRID_AT = 48 };

/* In place of its lowest bits, a start has the log's turn, and a mark for a launch's block 0. */
enum { STAMP_TURN = 0xf, STAMP_FIRST = 0x10, STAMP_FLAGS = STAMP_TURN | STAMP_FIRST };

/* A logged end has marks there: its cell had a balance; the block is the last of the first. */
enum { STAMP_UNBALANCED = 1, STAMP_LAST = 2 };

struct stamps {
	uint32_t logged, turn;
	uint64_t rest_of_line[15];
	struct stamp_cell {
		uint64_t end;
		uint32_t balance, padding;
	} cells[STAMP_BLOCKS][STAMP_LANES];
	struct stamp_pair {
		uint64_t start, end;
	} log[STAMP_LAUNCHES * STAMP_BLOCKS];
};

/* Stands for the stamps, until those have an address. */
#define PLACE_STAMPS PLACE_SERVICE

/* At a kernel's entry, where it takes the lowest STAMP_REGISTERS. */
void say_start(struct script *script);

/*
 * Before that EXIT, which has no condition but its guard. It changes only the threads that the
 * guard lets through, and ends all but one of them. With a predicate to spare, and not -1, a warp
 * that has no such thread skips nearly all of it.
 */
void say_end(struct bench *bench, word_t exit, int predicate);

/* Sets P0 in the threads that both the guard and the condition of that EXIT let through. */
void say_who_ends(struct bench *bench, word_t exit);
