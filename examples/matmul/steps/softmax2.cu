// A block for each row, which combines its threads' values by a tree in shared memory.
template <typename Combine> __device__ float over_tree(float value, Combine combine)
{
	__shared__ float tree[256];
	tree[threadIdx.x] = value;
	for (int width = 128; width > 0; width /= 2) {
		__syncthreads();
		if (threadIdx.x < width)
			tree[threadIdx.x] = combine(tree[threadIdx.x], tree[threadIdx.x + width]);
	}
	__syncthreads();
	value = tree[0];
	__syncthreads();
	return value;
}

// cudalive: --block 256 --grid rows
__global__ void softmax(int rows, int columns, const float *in, float *out, int *step)
{
	in += blockIdx.x * columns;
	out += blockIdx.x * columns;
	float largest = in[0], sum = 0;
	for (int i = threadIdx.x; i < columns; i += 256)
		largest = fmaxf(largest, in[i]);
	largest = over_tree(largest, [](float a, float b) { return fmaxf(a, b); });
	for (int i = threadIdx.x; i < columns; i += 256)
		sum += expf(in[i] - largest);
	sum = over_tree(sum, [](float a, float b) { return a + b; });
	for (int i = threadIdx.x; i < columns; i += 256)
		out[i] = expf(in[i] - largest) / sum;
	if (blockIdx.x == 0 && threadIdx.x == 0)
		*step = 2;
}
