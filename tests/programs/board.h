/* Memory that a test, its target and the target's kernels share. harness/board.py mirrors it. */
#pragma once

#include <stdint.h>

enum { MOST_BLOCKS = 512, MOST_WAVE_BLOCKS = 64 * MOST_BLOCKS };

/* Each is the constant of one instruction, which is what tests patch. */
#define FIRST 0x11110000u
#define SECOND 0x22220000u
#define OTHER 0x33330000u

struct board {
	volatile uint32_t stop, gate;
	volatile uint32_t blocks;
	volatile uint32_t rounds; /* of the host's loop */
	volatile uint32_t error;  /* the first CUDA error */
	volatile uint32_t torn;	  /* a block saw FIRST and SECOND with different low halves */
	volatile uint32_t wrong;  /* results that the host found wrong */
	volatile uint32_t side_rounds;
	volatile uint32_t first[MOST_BLOCKS], second[MOST_BLOCKS], other[MOST_BLOCKS];
};

/* No test program or kernel outlives this, whatever becomes of its test. */
#define LIFETIME_S 300
