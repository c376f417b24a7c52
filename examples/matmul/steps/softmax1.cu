// A thread for each row. It subtracts the row's largest value, so that nothing overflows.
// cudalive: --block 64 --grid 'cdiv(rows,64)'
__global__ void softmax(int rows, int columns, const float *in, float *out, int *step)
{
	int row = blockIdx.x * 64 + threadIdx.x;
	if (row >= rows)
		return;
	in += row * columns;
	out += row * columns;
	float largest = in[0], sum = 0;
	for (int i = 0; i < columns; i++)
		largest = fmaxf(largest, in[i]);
	for (int i = 0; i < columns; i++)
		sum += expf(in[i] - largest);
	for (int i = 0; i < columns; i++)
		out[i] = expf(in[i] - largest) / sum;
	if (row == 0)
		*step = 1;
}
