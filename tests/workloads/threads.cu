// Launches from eight threads, eagerly and in graphs. workload.py tells what it prints.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

constexpr int THREADS = 8, COUNT = 4096, BLOCK = 256, LIFETIME_S = 3600;

extern "C" __global__ void scale(const float *in, float *out)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	out[i] = in[i] * 1027.0f;
}

__global__ void rotate_tiles(const float *in, float *out)
{
	__shared__ float tile[BLOCK];
	unsigned i = blockIdx.x * BLOCK + threadIdx.x;
	tile[threadIdx.x] = sinf(in[i]);
	__syncthreads();
	out[i] = tile[(threadIdx.x + 1) % BLOCK];
}

static struct {
	std::atomic<uint32_t> model, scaled, in_old_graph, in_passing_graph, answered;
} results[THREADS];
static std::atomic<uint32_t> asked{ 1 }, prepared, wrong;

static void check(cudaError_t error)
{
	if (error) {
		fprintf(stderr, "%s\n", cudaGetErrorString(error));
		_exit(1);
	}
}

// The Adler-32 sum of what launch() leaves in `out`.
template <typename Launch> static uint32_t run(Launch launch, float *out, cudaStream_t stream)
{
	std::vector<uint8_t> bytes(COUNT * sizeof(float));
	check(cudaMemsetAsync(out, 0, bytes.size(), stream));
	launch();
	check(cudaMemcpyAsync(bytes.data(), out, bytes.size(), cudaMemcpyDeviceToHost, stream));
	check(cudaStreamSynchronize(stream));
	uint32_t low = 1, high = 0;
	for (uint8_t byte : bytes) {
		low = (low + byte) % 65521;
		high = (high + low) % 65521;
	}
	return high << 16 | low;
}

template <typename Launch>
static cudaGraphExec_t capture(Launch launch, cudaStream_t stream, bool keep_template)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	launch();
	check(cudaStreamEndCapture(stream, &graph));
	check(cudaGraphInstantiate(&executable, graph, 0));
	if (!keep_template)
		check(cudaGraphDestroy(graph));
	return executable;
}

static void work(int index, const float *in)
{
	cudaStream_t stream;
	float *out;
	check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	check(cudaMalloc(&out, COUNT * sizeof *out));
	auto model = [&] { rotate_tiles<<<COUNT / BLOCK, BLOCK, 0, stream>>>(in, out); };
	auto small = [&] { scale<<<COUNT / BLOCK, BLOCK, 0, stream>>>(in, out); };
	auto replay = [&](cudaGraphExec_t graph) {
		return run([&] { check(cudaGraphLaunch(graph, stream)); }, out, stream);
	};
	uint32_t reference = run(model, out, stream);
	run(small, out, stream);
	cudaGraphExec_t old = capture(small, stream, index % 2);
	// Threads that keep copying would starve another's allocation, and the loading of a kernel.
	for (prepared++; prepared < THREADS;)
		usleep(100);
	for (;;) {
		uint32_t question = asked;
		results[index].model = run(model, out, stream);
		results[index].scaled = run(small, out, stream);
		results[index].in_old_graph = replay(old);
		cudaGraphExec_t passing = capture(small, stream, false);
		results[index].in_passing_graph = replay(passing);
		check(cudaGraphExecDestroy(passing));
		wrong += results[index].model != reference;
		results[index].answered = question;
	}
}

static void await_threads()
{
	for (auto &result : results)
		while (result.answered != asked)
			usleep(100);
}

int main(int argc, char **argv)
{
	std::vector<float> values(COUNT);
	float *in;
	if (argc != 2)
		return 2;
	alarm(LIFETIME_S);
	for (int i = 0; i < COUNT; i++)
		values[i] = (float)i;
	check(cudaMalloc(&in, COUNT * sizeof *in));
	check(cudaMemcpy(in, values.data(), COUNT * sizeof *in, cudaMemcpyHostToDevice));
	check(cudaDeviceSynchronize());
	for (int i = 0; i < THREADS; i++)
		std::thread(work, i, in).detach();
	await_threads();
	printf("{\"kernel\": \"scale\", \"source\": \"%s\", \"count\": %d}\n", argv[1], COUNT);
	fflush(stdout);
	for (std::string line; std::getline(std::cin, line); fflush(stdout)) {
		asked++;
		await_threads();
		for (auto &result : results)
			wrong += result.model != results->model ||
				 result.scaled != results->scaled ||
				 result.in_old_graph != results->in_old_graph ||
				 result.in_passing_graph != results->in_passing_graph;
		printf("{\"model\": %u, \"scaled\": {\"eager\": %u, \"old graph\": %u, "
		       "\"passing graph\": %u}, \"wrong\": %u}\n",
		       results->model.load(), results->scaled.load(), results->in_old_graph.load(),
		       results->in_passing_graph.load(), wrong.load());
	}
	_exit(0);
}
