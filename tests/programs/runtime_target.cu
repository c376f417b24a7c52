// runtime_target MODE BOARD: a program of the runtime API. Modes: once, graph, spin, managed.
#include <string>

#include "board_map.h"
#include "kernels.cu"

static board *b;

static void check_call(cudaError_t result)
{
	if (result && !b->error)
		b->error = result;
}

// Host and GPU take turns on managed memory, so that its pages keep moving between them.
static void use_managed(uint32_t *data, size_t length, cudaStream_t stream)
{
	count<<<b->blocks, 1, 0, stream>>>(data);
	check_call(cudaStreamSynchronize(stream));
	for (size_t i = 0; i < length; i += i < b->blocks ? 1 : 61)
		if (data[i] != i * 7 + (i < b->blocks ? b->rounds + 1 : 0))
			b->wrong = b->wrong + 1;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	std::string mode = argv[1];
	b = board_map(argv[2]);
	board *on_gpu;
	int blocks;
	cudaStream_t stream;
	check_call(cudaHostRegister(b, sizeof *b, cudaHostRegisterMapped));
	check_call(cudaHostGetDevicePointer(&on_gpu, b, 0));
	check_call(cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0));
	check_call(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	b->blocks = blocks;

	cudaGraphExec_t replay = nullptr;
	if (mode == "graph") {
		cudaGraph_t graph;
		check_call(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
		once<<<blocks, 32, 0, stream>>>(on_gpu);
		check_call(cudaStreamEndCapture(stream, &graph));
		check_call(cudaGraphInstantiate(&replay, graph));
	}
	const size_t length = 1 << 16;
	uint32_t *managed = nullptr;
	if (mode == "managed") {
		check_call(cudaMallocManaged(&managed, length * sizeof *managed));
		for (size_t i = 0; i < length; i++)
			managed[i] = i * 7;
	}

	while (!b->stop && !b->error) {
		if (replay)
			check_call(cudaGraphLaunch(replay, stream));
		else
			(mode == "spin" ? spin : once)<<<blocks, 32, 0, stream>>>(on_gpu);
		check_call(cudaStreamSynchronize(stream));
		if (managed)
			use_managed(managed, length, stream);
		b->rounds = b->rounds + 1;
	}
	return b->error != 0;
}
