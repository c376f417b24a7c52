// A block for each row, which it reads once, four values at a time, and keeps in shared memory.
template <typename Combine> __device__ float over_block(float value, Combine combine)
{
	__shared__ float warps[4];
	for (int lanes = 16; lanes > 0; lanes /= 2)
		value = combine(value, __shfl_xor_sync(~0u, value, lanes));
	if (threadIdx.x % 32 == 0)
		warps[threadIdx.x / 32] = value;
	__syncthreads();
	value = combine(combine(warps[0], warps[1]), combine(warps[2], warps[3]));
	__syncthreads();
	return value;
}

// cudalive: --block 128 --grid rows --shared '4*columns'
__global__ void __launch_bounds__(128)
	softmax(int rows, int columns, const float *in, float *out, int *step)
{
	extern __shared__ float4 softmax_row[];
	in += blockIdx.x * columns;
	out += blockIdx.x * columns;
	float largest = in[0], sum = 0;
	for (int i = threadIdx.x; i < columns / 4; i += 128) {
		float4 v = softmax_row[i] = ((const float4 *)in)[i];
		largest = fmaxf(largest, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
	}
	largest = over_block(largest, [](float a, float b) { return fmaxf(a, b); });
	for (int i = threadIdx.x; i < columns / 4; i += 128) {
		float4 v = softmax_row[i];
		softmax_row[i] = v = make_float4(expf(v.x - largest), expf(v.y - largest),
						 expf(v.z - largest), expf(v.w - largest));
		sum += v.x + v.y + v.z + v.w;
	}
	float share = 1 / over_block(sum, [](float a, float b) { return a + b; });
	for (int i = threadIdx.x; i < columns / 4; i += 128) {
		float4 v = softmax_row[i];
		((float4 *)out)[i] =
			make_float4(v.x * share, v.y * share, v.z * share, v.w * share);
	}
	if (blockIdx.x == 0 && threadIdx.x == 0)
		*step = 4;
}
