// A square in registers: a thread has 8 by 8 results, which lie 16 apart.
// cudalive: --block 16,16 --grid 'cdiv(N,128),cdiv(M,128)'
__global__ void __launch_bounds__(256)
	sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	constexpr int TILE = 128, SIDE = 16, EACH = TILE / SIDE;
	__shared__ float left[TILE][SIDE + 1], right[SIDE][TILE];
	int x = threadIdx.x, y = threadIdx.y;
	int first_row = blockIdx.y * TILE + y, first_column = blockIdx.x * TILE + x;
	float sums[EACH][EACH] = {};
	for (int base = 0; base < K; base += SIDE) {
		for (int i = 0; i < TILE; i += SIDE) {
			int row = first_row + i, column = first_column + i;
			left[y + i][x] = row < M && base + x < K ? A[row * K + base + x] : 0;
			right[y][x + i] =
				base + y < K && column < N ? B[(base + y) * N + column] : 0;
		}
		__syncthreads();
		for (int k = 0; k < SIDE; k++)
			for (int i = 0; i < EACH; i++)
				for (int j = 0; j < EACH; j++)
					sums[i][j] +=
						left[y + i * SIDE][k] * right[k][x + j * SIDE];
		__syncthreads();
	}
#pragma unroll
	for (int i = 0; i < EACH * EACH; i++) {
		int row = first_row + i / EACH * SIDE, column = first_column + i % EACH * SIDE;
		if (row < M && column < N)
			C[row * N + column] = sums[i / EACH][i % EACH];
	}
	if (first_row == 0 && first_column == 0)
		*step = 5;
}
