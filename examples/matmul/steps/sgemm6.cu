// Vector loads and double buffering: the next slices are fetched while these are multiplied.
// The two buffers take 65 KiB of dynamic shared memory.
constexpr int TILE = 128, DEPTH = 32, FETCHES = TILE * DEPTH / 4 / 256;

// A is transposed here, so that both operands are read four values at a time.
struct slices {
	float left[DEPTH][TILE + 4], right[DEPTH][TILE];
};

// One thread's share of the slices, on its way from global to shared memory.
struct fetched {
	float4 left[FETCHES], right[FETCHES];
};

__device__ inline float4 four_at(const float *matrix, int row, int column, int height, int width)
{
	return row < height && column < width ? *(const float4 *)&matrix[row * width + column]
					      : make_float4(0, 0, 0, 0);
}

__device__ inline void stash(const fetched &from, slices &to)
{
	int t = threadIdx.x;
	for (int i = 0; i < FETCHES; i++) {
		int row = t / 2, k = t % 2 * 4 + i * 8;
		to.left[k][row] = from.left[i].x;
		to.left[k + 1][row] = from.left[i].y;
		to.left[k + 2][row] = from.left[i].z;
		to.left[k + 3][row] = from.left[i].w;
		*(float4 *)&to.right[t / 32 + i * 8][t % 32 * 4] = from.right[i];
	}
}

// A thread has four values of a line in each half of the tile.
__device__ inline void read_eight(const float *line, int first, float (&values)[8])
{
	for (int half = 0; half < 2; half++) {
		float4 four = *(const float4 *)&line[first + half * TILE / 2];
		values[4 * half] = four.x;
		values[4 * half + 1] = four.y;
		values[4 * half + 2] = four.z;
		values[4 * half + 3] = four.w;
	}
}

// cudalive: --block 256 --grid 'cdiv(N,128)*cdiv(M,128)' --shared '2*32*(132+128)*4'
__global__ void __launch_bounds__(256)
	sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	extern __shared__ float4 sgemm_memory[];
	slices *buffers = (slices *)sgemm_memory;
	int across = (N + TILE - 1) / TILE, t = threadIdx.x, x = t % 16 * 4, y = t / 16 * 4;
	int top = blockIdx.x / across * TILE, edge = blockIdx.x % across * TILE;
	float sums[8][8] = {};
	fetched next;
	auto fetch = [&](int base) {
		for (int i = 0; i < FETCHES; i++) {
			next.left[i] = four_at(A, top + t / 2, base + t % 2 * 4 + i * 8, M, K);
			next.right[i] = four_at(B, base + t / 32 + i * 8, edge + t % 32 * 4, K, N);
		}
	};
	fetch(0);
	stash(next, buffers[0]);
	for (int base = 0, turn = 0; base < K; base += DEPTH, turn ^= 1) {
		__syncthreads();
		fetch(base + DEPTH);
#pragma unroll 8
		for (int k = 0; k < DEPTH; k++) {
			float a[8], b[8];
			read_eight(buffers[turn].left[k], y, a);
			read_eight(buffers[turn].right[k], x, b);
			for (int i = 0; i < 8; i++)
				for (int j = 0; j < 8; j++)
					sums[i][j] += a[i] * b[j];
		}
		stash(next, buffers[turn ^ 1]);
	}
#pragma unroll
	for (int i = 0; i < 16; i++) {
		int line = i / 2, half = i % 2;
		int row = top + y + line % 4 + line / 4 * TILE / 2,
		    column = edge + x + half * TILE / 2;
		const float *four = &sums[line][4 * half];
		if (row < M && column < N)
			*(float4 *)&C[row * N + column] =
				make_float4(four[0], four[1], four[2], four[3]);
	}
	if (blockIdx.x == 0 && t == 0)
		*step = 6;
}
