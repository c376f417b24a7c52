// A strip in registers: a thread has 8 results of one column, which share each value of B.
// cudalive: --block 512 --grid 'cdiv(N,64),cdiv(M,64)'
__global__ void sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	constexpr int TILE = 64, DEPTH = 8, STRIP = 8;
	__shared__ float left[TILE][DEPTH], right[DEPTH][TILE];
	int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
	int top = blockIdx.y * TILE, column = blockIdx.x * TILE + x;
	int load_row = threadIdx.x / DEPTH, load_k = threadIdx.x % DEPTH;
	float sums[STRIP] = {};
	for (int base = 0; base < K; base += DEPTH) {
		bool inside = top + load_row < M && base + load_k < K;
		left[load_row][load_k] = inside ? A[(top + load_row) * K + base + load_k] : 0;
		right[y][x] = base + y < K && column < N ? B[(base + y) * N + column] : 0;
		__syncthreads();
		for (int k = 0; k < DEPTH; k++)
			for (int i = 0; i < STRIP; i++)
				sums[i] += left[y * STRIP + i][k] * right[k][x];
		__syncthreads();
	}
	for (int i = 0; i < STRIP; i++) {
		int row = top + y * STRIP + i;
		if (row < M && column < N)
			C[row * N + column] = sums[i];
	}
	if (top + y == 0 && column == 0)
		*step = 4;
}
