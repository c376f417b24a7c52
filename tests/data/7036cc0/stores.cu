// Each kernel stores its own constant in the row "other" of tests/programs/board.h.
#define KERNEL(name, value)                                                                        \
	extern "C" __global__ void name(unsigned *board)                                           \
	{                                                                                          \
		board[1032 + blockIdx.x] = value;                                                  \
	}

#ifdef NEW
KERNEL(replaced, 0x33330007)
#else
KERNEL(written, 0x11110000)
KERNEL(extended, 0x22220000)
KERNEL(replaced, 0x33330000)
KERNEL(probed, 0x44440000)
#endif
