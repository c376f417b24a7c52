// What the demo replaces the kernel by. The table is new to the program.
__constant__ float offsets[4] = { 100, 200, 300, 400 };

extern "C" __global__ void scale(const float *in, float *out)
{
	out[blockIdx.x] = in[blockIdx.x] + offsets[blockIdx.x];
}
