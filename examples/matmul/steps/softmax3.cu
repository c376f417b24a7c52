// A warp for each row. One pass finds the largest value, and a sum that is rescaled as that grows.
// cudalive: --block 32,4 --grid 'cdiv(rows,4)'
__global__ void softmax(int rows, int columns, const float *in, float *out, int *step)
{
	int row = blockIdx.x * 4 + threadIdx.y;
	if (row >= rows)
		return;
	in += row * columns;
	out += row * columns;
	float largest = in[0], sum = 0;
	auto merge = [&](float other_largest, float other_sum) {
		float both = fmaxf(largest, other_largest);
		sum = fmaf(sum, expf(largest - both), other_sum * expf(other_largest - both));
		largest = both;
	};
	for (int i = threadIdx.x; i < columns; i += 32)
		merge(in[i], 1);
	for (int lanes = 16; lanes > 0; lanes /= 2) {
		float other_largest = __shfl_xor_sync(~0u, largest, lanes);
		merge(other_largest, __shfl_xor_sync(~0u, sum, lanes));
	}
	for (int i = threadIdx.x; i < columns; i += 32)
		out[i] = expf(in[i] - largest) / sum;
	if (row == 0 && threadIdx.x == 0)
		*step = 3;
}
