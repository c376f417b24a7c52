// Coalesced: a warp shares one value of A, and reads neighbouring values of B.
// cudalive: --block 64,8 --grid 'cdiv(N,64),cdiv(M,8)'
__global__ void sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	int row = blockIdx.y * 8 + threadIdx.y, column = blockIdx.x * 64 + threadIdx.x;
	if (row >= M || column >= N)
		return;
	float sum = 0;
	for (int k = 0; k < K; k++)
		sum += A[row * K + k] * B[k * N + column];
	C[row * N + column] = sum;
	if (row == 0 && column == 0)
		*step = 2;
}
