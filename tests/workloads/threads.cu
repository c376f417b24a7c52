// Launches from eight threads, each in a stream of its own. workload.py tells what it prints.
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
	std::atomic<uint32_t> model, scaled, answered;
} results[THREADS];
static std::atomic<uint32_t> asked{ 1 }, prepared, wrong;

static void check(cudaError_t error)
{
	if (error) {
		fprintf(stderr, "%s\n", cudaGetErrorString(error));
		_exit(1);
	}
}

// The Adler-32 sum of what the kernel makes of `in`.
static uint32_t run(void (*kernel)(const float *, float *), const float *in, float *out,
		    cudaStream_t stream)
{
	std::vector<uint8_t> bytes(COUNT * sizeof(float));
	check(cudaMemsetAsync(out, 0, bytes.size(), stream));
	kernel<<<COUNT / BLOCK, BLOCK, 0, stream>>>(in, out);
	check(cudaMemcpyAsync(bytes.data(), out, bytes.size(), cudaMemcpyDeviceToHost, stream));
	check(cudaStreamSynchronize(stream));
	uint32_t low = 1, high = 0;
	for (uint8_t byte : bytes) {
		low = (low + byte) % 65521;
		high = (high + low) % 65521;
	}
	return high << 16 | low;
}

static void work(int index, const float *in)
{
	cudaStream_t stream;
	float *out;
	check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	check(cudaMalloc(&out, COUNT * sizeof *out));
	uint32_t reference = run(rotate_tiles, in, out, stream);
	run(scale, in, out, stream);
	// Threads that keep copying would starve another's allocation, and the loading of a kernel.
	for (prepared++; prepared < THREADS;)
		usleep(100);
	for (;;) {
		uint32_t question = asked;
		results[index].model = run(rotate_tiles, in, out, stream);
		results[index].scaled = run(scale, in, out, stream);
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
			wrong += result.model != results->model || result.scaled != results->scaled;
		printf("{\"model\": %u, \"scaled\": %u, \"wrong\": %u}\n", results->model.load(),
		       results->scaled.load(), wrong.load());
	}
	_exit(0);
}
