// Times launches of the kernel of pace.cu. Each answer is a time in microseconds, and the mark that
// the kernel has stored.
//
//   loop                      what one launch takes the host, as the median of some batches
//   build NAME NODES FATE     captures a chain of launches; its template is "destroyed" or "kept",
//                             or it is "rebuilt": as if with -DMARK=2 and the comment's shape,
//                             or "loaded": likewise, from `loaded_stamp` in the argument's cubin
//   instantiate NODES         what it takes to capture, instantiate and first launch a graph
//   replay NAME COUNT         what one of so many launches of that graph takes, to its end
//   await MARK eager|graph    launches until the mark comes, and gives the clock's time
#include <algorithm>
#include <map>
#include <vector>

#include "checked.h"
#include "pace.cu"

// A batch fits the driver's queue, so that the host never waits for the GPU.
constexpr unsigned THREADS = 128, BATCH = 400, BATCHES = 7, PATIENCE_S = 15;

static cudaStream_t stream;
static unsigned *marks, *pinned;
static cudaKernel_t loaded_stamp;

extern "C" __global__ void rebuilt_stamp(unsigned *out)
{
	out[blockIdx.x * blockDim.x + threadIdx.x] = 2;
}

static void launch(unsigned *out)
{
	stamp<<<1, THREADS, 0, stream>>>(out);
}

static void answer(double us)
{
	unsigned mark;
	CHECK(cudaGetLastError());
	CHECK(cudaMemcpyAsync(&mark, marks + THREADS - 1, 4, cudaMemcpyDeviceToHost, stream));
	CHECK(cudaMemsetAsync(marks, 0, THREADS * sizeof *marks, stream));
	CHECK(cudaStreamSynchronize(stream));
	printf("%.4f %u\n", us, mark);
}

static double loop()
{
	std::vector<double> times;
	while (times.size() < BATCHES) {
		double start = now_us();
		for (unsigned i = 0; i < BATCH; i++)
			launch(marks);
		times.push_back((now_us() - start) / BATCH);
		CHECK(cudaStreamSynchronize(stream));
	}
	std::sort(times.begin(), times.end());
	return times[BATCHES / 2];
}

static void load(const char *path)
{
	cudaLibrary_t library;
	CHECK(cudaLibraryLoadFromFile(&library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
	CHECK(cudaLibraryGetKernel(&loaded_stamp, library, "loaded_stamp"));
}

static cudaGraphExec_t build(unsigned nodes, const std::string &fate, unsigned *out)
{
	void *arguments[] = { &out };
	auto chain = [&] {
		for (unsigned i = 0; i < nodes; i++)
			if (fate == "rebuilt")
				rebuilt_stamp<<<THREADS / 64, 64, 0, stream>>>(out);
			else if (fate == "loaded")
				CHECK(cudaLaunchKernel(loaded_stamp, THREADS / 64, 64, arguments, 0,
						       stream));
			else
				launch(out);
	};
	return instantiate(capture(stream, chain), fate == "kept");
}

static double replay(cudaGraphExec_t graph, unsigned count)
{
	double start = now_us();
	for (unsigned i = 0; i < count; i++)
		CHECK(cudaGraphLaunch(graph, stream));
	CHECK(cudaStreamSynchronize(stream));
	return (now_us() - start) / count;
}

static void await(unsigned mark, cudaGraphExec_t graph)
{
	volatile unsigned &seen = pinned[THREADS - 1];
	double deadline = now_us() + PATIENCE_S * 1e6;
	do {
		if (graph)
			CHECK(cudaGraphLaunch(graph, stream));
		else
			launch(pinned);
		CHECK(cudaStreamSynchronize(stream));
	} while (seen != mark && now_us() < deadline);
	printf("%.1f %u\n", now_us(), seen);
}

int main(int argc, char **argv)
{
	std::map<std::string, cudaGraphExec_t> graphs;
	begin_program();
	stream = new_stream();
	if (argc > 1)
		load(argv[1]);
	CHECK(cudaMalloc(&marks, THREADS * sizeof *marks));
	CHECK(cudaMallocHost(&pinned, THREADS * sizeof *pinned));
	loop();
	cudaGraphExec_t small = build(4, "destroyed", pinned);
	serve([&](const std::string &verb, std::istream &words) {
		std::string first, second, third;
		words >> first >> second >> third;
		if (verb == "loop") {
			answer(loop());
		} else if (verb == "build") {
			graphs[first] = build(std::stoi(second), third, marks);
			answer(replay(graphs[first], 2));
		} else if (verb == "instantiate") {
			double start = now_us();
			cudaGraphExec_t graph = build(std::stoi(first), "destroyed", marks);
			CHECK(cudaGraphLaunch(graph, stream));
			double us = now_us() - start;
			CHECK(cudaGraphExecDestroy(graph));
			answer(us);
		} else if (verb == "replay") {
			answer(replay(graphs.at(first), std::stoi(second)));
		} else {
			await(std::stoi(first), second == "graph" ? small : nullptr);
		}
	});
}
