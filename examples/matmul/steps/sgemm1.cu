// Naive: a thread for each result. Neighbouring threads read different rows of A.
// cudalive: --block 16,16 --grid 'cdiv(M,16),cdiv(N,16)'
__global__ void sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	int row = blockIdx.x * 16 + threadIdx.x, column = blockIdx.y * 16 + threadIdx.y;
	if (row >= M || column >= N)
		return;
	float sum = 0;
	for (int k = 0; k < K; k++)
		sum += A[row * K + k] * B[k * N + column];
	C[row * N + column] = sum;
	if (row == 0 && column == 0)
		*step = 1;
}
