// The kernel of the benchmark of redirects. It stores its MARK, whatever its shape.
#ifndef MARK
#define MARK 1
#endif

// cudalive: --block 64 --grid 'cdiv(grid.x*block.x,64)'
extern "C" __global__ void stamp(unsigned *out)
{
	out[blockIdx.x * blockDim.x + threadIdx.x] = MARK;
}
