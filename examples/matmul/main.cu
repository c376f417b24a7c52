// Keeps running a matrix product and a softmax, directly and in graphs that it captures at the
// start. Each line of input makes it check and time them. After the line "pause" it runs them only
// then. To take it through the kernels in steps/:
//
//   nvcc -arch=native main.cu -o matmul && cudaliv run -- ./matmul
//   cudaliv attach --match matmul && cudaliv watch kernels.cu
//   cat steps/sgemm5.cu steps/softmax3.cu >kernels.cu
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <poll.h>
#include <unistd.h>

#include "kernels.cu"

// The launches that suit the first kernels. A build with other kernels defines its own.
#ifndef SGEMM_LAUNCH
#define SGEMM_LAUNCH dim3(1024), dim3(256), 0
#endif
#ifndef SOFTMAX_LAUNCH
#define SOFTMAX_LAUNCH dim3(128), dim3(96), 0
#endif

#define CHECK(call) check(call, #call)

// The vector loads of the last steps need N, K and columns to be multiples of 4.
constexpr int M = 2000, N = 3000, K = 1000, rows = 12000, columns = 4000;
constexpr int LIFETIME_S = 3600, REST_MS = 5, TIMED_MS = 8;

struct shape {
	dim3 grid, block;
	int shared;
};

struct verdict {
	unsigned long long digest, wrong;
	int step;
};

struct job {
	const char *name;
	void (*launch)(const job &);
	int count;
	float absolute_error, relative_error;
	float *left, *right, *result, *reference;
	cudaGraphExec_t graph;
};

static cudaStream_t stream;
static cudaEvent_t began, ended;
static verdict *found;

static void check(cudaError_t error, const char *call)
{
	if (error) {
		fprintf(stderr, "matmul: %s: %s\n", call, cudaGetErrorString(error));
		exit(1);
	}
}

constexpr int cdiv(int a, int b)
{
	return (a + b - 1) / b;
}

__device__ unsigned long long scramble(unsigned long long x)
{
	for (int round = 0; round < 3; round++)
		x = (x ^ x >> 29) * 0x9e3779b97f4a7c15 + 1;
	return x;
}

__global__ void randomise(float *values, int count, float range)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < count)
		values[i] = range * ((scramble(i + 1000ull * count) >> 40) / 8388608.0f - 1);
}

__global__ void exact_product(const float *A, const float *B, float *C)
{
	int cell = blockIdx.x * blockDim.x + threadIdx.x;
	if (cell >= M * N)
		return;
	double sum = 0;
	for (int k = 0; k < K; k++)
		sum += double(A[cell / N * K + k]) * B[k * N + cell % N];
	C[cell] = sum;
}

__global__ void exact_shares(const float *in, float *out)
{
	int row = blockIdx.x * blockDim.x + threadIdx.x;
	if (row >= rows)
		return;
	double sum = 0;
	for (int i = row * columns; i < (row + 1) * columns; i++)
		sum += exp(double(in[i]));
	for (int i = row * columns; i < (row + 1) * columns; i++)
		out[i] = exp(double(in[i])) / sum;
}

__global__ void judge(job work, verdict *total)
{
	unsigned long long digest = 0, wrong = 0;
	int threads = gridDim.x * blockDim.x;
	for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < work.count; i += threads) {
		float value = work.result[i], exact = work.reference[i];
		float allowed = work.absolute_error + work.relative_error * fabsf(exact);
		digest += scramble((unsigned long long)i << 32 | __float_as_uint(value));
		wrong += !(fabsf(value - exact) <= allowed);
	}
	atomicAdd(&total->digest, digest);
	atomicAdd(&total->wrong, wrong);
}

template <typename... Parameters, typename... Arguments>
static void launch(void (*kernel)(Parameters...), shape with, Arguments... arguments)
{
	if (with.shared > 48 << 10)
		CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
					   with.shared));
	kernel<<<with.grid, with.block, with.shared, stream>>>(arguments...);
	CHECK(cudaGetLastError());
}

static shape thread_for_each(int count)
{
	return { dim3(cdiv(count, 128)), dim3(128), 0 };
}

static void launch_sgemm(const job &work)
{
	launch(sgemm, { SGEMM_LAUNCH }, M, N, K, work.left, work.right, work.result, &found->step);
}

static void launch_softmax(const job &work)
{
	launch(softmax, { SOFTMAX_LAUNCH }, rows, columns, work.left, work.result, &found->step);
}

static void replay(const job &work)
{
	CHECK(cudaGraphLaunch(work.graph, stream));
}

static float *random_values(int count, float range = 1)
{
	float *values;
	CHECK(cudaMalloc(&values, count * sizeof *values));
	launch(randomise, thread_for_each(count), values, count, range);
	return values;
}

// As in PyTorch, only the executable graph is kept.
static void capture(job &work)
{
	cudaGraph_t graph;
	work.launch(work);
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	work.launch(work);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&work.graph, graph, 0));
	CHECK(cudaGraphDestroy(graph));
}

static float milliseconds_each(const job &work, void (*run)(const job &), int count)
{
	float total;
	// The GPU is kept busy while the timed launches are queued.
	run(work);
	CHECK(cudaEventRecord(began, stream));
	for (int i = 0; i < count; i++)
		run(work);
	CHECK(cudaEventRecord(ended, stream));
	CHECK(cudaEventSynchronize(ended));
	CHECK(cudaEventElapsedTime(&total, began, ended));
	return total / count;
}

static void report(const job &work, const char *way, void (*run)(const job &))
{
	verdict seen = { 0, 0, -1 };
	CHECK(cudaMemcpyAsync(found, &seen, sizeof seen, cudaMemcpyHostToDevice, stream));
	CHECK(cudaMemsetAsync(work.result, 0xff, work.count * sizeof(float), stream));
	run(work);
	launch(judge, { dim3(512), dim3(256), 0 }, work, found);
	CHECK(cudaMemcpyAsync(&seen, found, sizeof seen, cudaMemcpyDeviceToHost, stream));
	CHECK(cudaStreamSynchronize(stream));
	float ms = milliseconds_each(work, run, 1);
	if (2 * ms < TIMED_MS)
		ms = milliseconds_each(work, run, TIMED_MS / std::max(ms, 0.05f));
	printf("%-7s %-6s step %d  digest %016llx  wrong %llu  %9.2f us\n", work.name, way,
	       seen.step, seen.digest, seen.wrong, 1000 * ms);
	fflush(stdout);
}

// False at the end of the input.
static bool run_until_asked(job (&jobs)[2], bool &paused)
{
	char line[80];
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	while (!paused && poll(&input, 1, REST_MS) <= 0) {
		for (const job &work : jobs) {
			work.launch(work);
			replay(work);
		}
		CHECK(cudaStreamSynchronize(stream));
	}
	if (!fgets(line, sizeof line, stdin))
		return false;
	paused |= strcmp(line, "pause\n") == 0;
	return true;
}

int main()
{
	alarm(LIFETIME_S);
	setvbuf(stdin, nullptr, _IONBF, 0);
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaEventCreate(&began));
	CHECK(cudaEventCreate(&ended));
	CHECK(cudaMalloc(&found, sizeof *found));
	job jobs[] = {
		{ "sgemm", launch_sgemm, M * N, 1e-3f, 0, random_values(M * K),
		  random_values(K * N) },
		{ "softmax", launch_softmax, rows * columns, 0, 1e-4f,
		  random_values(rows * columns, 4) },
	};
	for (job &work : jobs) {
		work.result = random_values(work.count);
		work.reference = random_values(work.count);
		capture(work);
	}
	launch(exact_product, thread_for_each(M * N), jobs[0].left, jobs[0].right,
	       jobs[0].reference);
	launch(exact_shares, thread_for_each(rows), jobs[1].left, jobs[1].reference);
	bool paused = false;
	do {
		for (const job &work : jobs) {
			report(work, "direct", work.launch);
			report(work, "graph", replay);
		}
	} while (run_until_asked(jobs, paused));
}
