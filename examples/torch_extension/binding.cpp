#include <ATen/ATen.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_activation(const float *in, float *out, int count, cudaStream_t stream);

static at::Tensor activate(const at::Tensor &in)
{
	at::Tensor out = at::empty_like(in);
	launch_activation(in.data_ptr<float>(), out.data_ptr<float>(), static_cast<int>(in.numel()),
			  c10::cuda::getCurrentCUDAStream());
	return out;
}

TORCH_LIBRARY(example, library)
{
	library.def("activate", activate);
}
