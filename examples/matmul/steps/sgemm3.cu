// Tiles in shared memory: a block reads each value once, and uses it 32 times.
// cudalive: --block 32,32 --grid 'cdiv(N,32),cdiv(M,32)'
__global__ void sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	constexpr int TILE = 32;
	__shared__ float left[TILE][TILE], right[TILE][TILE];
	int x = threadIdx.x, y = threadIdx.y;
	int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
	float sum = 0;
	for (int base = 0; base < K; base += TILE) {
		left[y][x] = row < M && base + x < K ? A[row * K + base + x] : 0;
		right[y][x] = base + y < K && column < N ? B[(base + y) * N + column] : 0;
		__syncthreads();
		for (int k = 0; k < TILE; k++)
			sum += left[y][k] * right[k][x];
		__syncthreads();
	}
	if (row < M && column < N)
		C[row * N + column] = sum;
	if (row == 0 && column == 0)
		*step = 3;
}
