/*
 * The code by which probes time a kernel. An exiting warp stores the time in a cell, which is
 * selected by its block's number and its launch's grid id. The first blocks of a launch have one
 * cell each, and log the end time that an earlier launch left there, with their own start time.
 * Cells by SM would lose end times, since a launch's first blocks need not reach every SM that its
 * later blocks do.
 *
 * A cell also has a counter, its balance. The first blocks set it to minus the number of threads
 * that will exit into that cell, and each exiting thread adds one, so it is 0 only when all have
 * exited. Both count in units of the grid id, made odd, so that another launch's threads cannot
 * make up for those that still run.
 */
#pragma once

#include "prober/values.h"

/* A block's number counts modulo STAMP_BLOCKS, and a launch's lane is its id modulo STAMP_LANES. */
enum { STAMP_BLOCKS = 256, STAMP_LANES = 16, STAMP_LAUNCHES = 128, STAMP_REGISTERS = 12 };

/* A stamp has nanoseconds below this bit, and the grid id's low bits from it on. */
enum { STAMP_GRID_AT = 48 };

/* The lowest bits of a start stamp hold the log's turn, and a flag for a launch's block 0. */
enum { STAMP_TURN = 0xf, STAMP_FIRST = 0x10, STAMP_FLAGS = STAMP_TURN | STAMP_FIRST };

/*
 * Flags in the lowest bits of a logged end stamp: the cell's balance was not 0; the block is the
 * last of the launch's first blocks.
 */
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

/* A placeholder for struct stamps, until that has an address. */
#define PLACE_STAMPS PLACE_SERVICE

/* Emits the code for a kernel's entry. It uses the lowest STAMP_REGISTERS registers. */
void say_start(struct script *script);

/*
 * Emits the code that precedes `exit`, an EXIT with no condition but its guard. The code changes
 * only the threads that pass the guard, and ends all but one of them. If `predicate` is a free
 * predicate, and not -1, a warp with no such thread skips nearly all of the code.
 */
void say_end(struct bench *bench, word_t exit, int predicate);

/* Sets P0 in the threads that both the guard and the condition of that EXIT let through. */
void say_who_ends(struct bench *bench, word_t exit);
