// The extension's kernel. It has no PyTorch headers, which would take a minute to compile.
__global__ void activation(const float *in, float *out, int count)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < count)
		out[i] = fmaxf(in[i], 0.0f);
}

void launch_activation(const float *in, float *out, int count, cudaStream_t stream)
{
	activation<<<(count + 255) / 256, 256, 0, stream>>>(in, out, count);
}
