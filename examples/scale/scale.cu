// The kernel that the demo changes while it runs.
extern "C" __global__ void scale(const float *in, float *out)
{
	out[blockIdx.x] = in[blockIdx.x] * 3.0f;
}
