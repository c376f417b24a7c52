// The kernels that the program starts with. Save a pair of those in steps/ over this file.
// Each kernel stores the number of its step, so that the program can tell which one has run.

__global__ void sgemm(int M, int N, int K, const float *A, const float *B, float *C, int *step)
{
	int first = blockIdx.x * blockDim.x + threadIdx.x;
	for (int cell = first; cell < M * N; cell += gridDim.x * blockDim.x) {
		float sum = 0;
		for (int k = K - 1; k >= 0; k--)
			sum += A[cell / N * K + k] * B[k * N + cell % N];
		C[cell] = sum;
	}
	if (first == 0)
		*step = 0;
}

__global__ void softmax(int rows, int columns, const float *in, float *out, int *step)
{
	int first = blockIdx.x * blockDim.x + threadIdx.x;
	for (int row = first; row < rows; row += gridDim.x * blockDim.x) {
		float sum = 0;
		for (int i = row * columns; i < (row + 1) * columns; i++)
			sum += expf(in[i]);
		for (int i = row * columns; i < (row + 1) * columns; i++)
			out[i] = expf(in[i]) / sum;
	}
	if (first == 0)
		*step = 0;
}
