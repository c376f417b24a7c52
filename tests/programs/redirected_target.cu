// redirected_target CASE: does one piece of work with the kernels of redirected.cu, on request.
//
//   build NAME destroyed|kept   captures the work in a graph, and says what becomes of its template
//   set LEVEL                   sets the variables, and the figures that depend on the level
//   run NAME|eager              prints "=", the result's first word, its digest, and what else it
//   saw
#include <cstring>
#include <map>
#include <vector>

#include "checked.h"
#include "redirected.cu"

using kernel_pointer = void (*)(const unsigned *, unsigned *, unsigned);
using attributes = std::vector<cudaLaunchAttribute>;

constexpr size_t BYTES = COUNT * sizeof(unsigned);
constexpr long long DELAY_CYCLES = 10000000;

struct graph {
	cudaGraphExec_t executable;
	bool has_template;
	std::vector<cudaGraphNode_t> marked;
};

static cudaStream_t stream, side;
static cudaEvent_t before, after;
// On the GPU, each with a spare word. The work starts from `first`, and ends in `result`.
static unsigned *first, *middle, *result;
static unsigned *pinned, level, host_calls;
static std::vector<cudaGraphNode_t> marked;

// Gives whether the flag was set in time.
__device__ inline bool await_flag(const volatile unsigned *flag, long long cycles)
{
	for (long long start = clock64(); !*flag && clock64() - start < cycles;)
		;
	return *flag;
}

// out[0] is 1 if the next kernel has started while this one ran.
KERNEL(leading)
{
	cudaTriggerProgrammaticLaunchCompletion();
	bool overlapped = await_flag(&out[COUNT], 40 * DELAY_CYCLES);
	out[PLACE] = PLACE ? in[PLACE] + add : overlapped;
}

__global__ void delay(const unsigned *never)
{
	await_flag(never, DELAY_CYCLES);
}

__global__ void count_down(cudaGraphConditionalHandle handle, unsigned *turns, unsigned wanted)
{
	cudaGraphSetConditional(handle, ++*turns < wanted);
}

static void launch(kernel_pointer kernel, const unsigned *in, unsigned *out, unsigned add = 7,
		   attributes with = {}, size_t shared = 0, cudaStream_t where = stream)
{
	cudaLaunchConfig_t config = { dim3(COUNT / BLOCK), dim3(BLOCK),		 shared, where,
				      with.data(),	   unsigned(with.size()) };
	CHECK(cudaLaunchKernelEx(&config, kernel, in, out, add));
}

static void plain(kernel_pointer kernel, const unsigned *in, unsigned *out, unsigned add = 7,
		  cudaStream_t where = stream)
{
	kernel<<<COUNT / BLOCK, BLOCK, 0, where>>>(in, out, add);
	CHECK(cudaGetLastError());
}

static attributes cluster_of(unsigned blocks)
{
	cudaLaunchAttribute attribute = { cudaLaunchAttributeClusterDimension };
	attribute.val.clusterDim = { blocks, 1, 1 };
	return { attribute };
}

// For the attributes whose value is one int.
static attributes flag(cudaLaunchAttributeID id)
{
	cudaLaunchAttribute attribute = { id };
	attribute.val.cooperative = 1;
	return { attribute };
}

static void copy(void *to, const void *from, cudaMemcpyKind kind, cudaStream_t where = stream)
{
	CHECK(cudaMemcpyAsync(to, from, BYTES, kind, where));
}

// The graph that is being captured, and the nodes that the next one will depend on.
struct frontier {
	cudaGraph_t graph = nullptr;
	const cudaGraphNode_t *nodes = nullptr;
	size_t count = 0;

	frontier()
	{
		cudaStreamCaptureStatus status;
		CHECK(cudaStreamIsCapturing(stream, &status));
		if (status == cudaStreamCaptureStatusActive)
			CHECK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes,
						       nullptr, &count));
	}

	void add(cudaGraphNodeParams &parameters)
	{
		cudaGraphNode_t node;
		CHECK(cudaGraphAddNode(&node, graph, nodes, nullptr, count, &parameters));
		CHECK(cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1,
							  cudaStreamSetCaptureDependencies));
	}
};

static void mark_last_node()
{
	marked.push_back(frontier().nodes[0]);
}

static void cooperative()
{
	unsigned add = 7;
	void *arguments[] = { &first, &result, &add };
	CHECK(cudaLaunchCooperativeKernel((void *)cooperating, COUNT / BLOCK, BLOCK, arguments, 0,
					  stream));
}

static void dependent()
{
	plain(leading, first, middle);
	launch(following, middle, result, 0,
	       flag(cudaLaunchAttributeProgrammaticStreamSerialization));
}

static size_t room_size()
{
	return (64 + 32 * level) << 10;
}

static void constant_in_stream()
{
	for (unsigned *out : { middle, result }) {
		CHECK(cudaMemcpyToSymbolAsync(constant_words, pinned + (out == result ? 8 : 4),
					      sizeof constant_words, 0, cudaMemcpyHostToDevice,
					      stream));
		plain(reads_constant, out == result ? middle : first, out);
	}
}

static void CUDART_CB on_host(void *values)
{
	host_calls++;
	for (unsigned i = 0; i < COUNT; i++)
		((unsigned *)values)[i] ^= i;
}

static void host_node()
{
	plain(stir, first, middle);
	copy(pinned, middle, cudaMemcpyDeviceToHost);
	CHECK(cudaLaunchHostFunc(stream, on_host, pinned));
	copy(middle, pinned, cudaMemcpyHostToDevice);
	plain(stir, middle, result);
}

// The other stream makes the input late, and takes the output as soon as it may.
static void make_input_late()
{
	delay<<<1, 1, 0, side>>>(first + COUNT);
	copy(middle, first, cudaMemcpyDeviceToDevice, side);
	CHECK(cudaEventRecord(before, side));
}

static void event_nodes()
{
	bool capturing = frontier().graph;
	CHECK(cudaStreamWaitEvent(stream, before, capturing ? cudaEventWaitExternal : 0));
	plain(stir, middle, result);
	delay<<<1, 1, 0, stream>>>(first + COUNT);
	plain(stir, result, result);
	CHECK(cudaEventRecordWithFlags(after, stream, capturing ? cudaEventRecordExternal : 0));
}

static void take_output_early()
{
	CHECK(cudaStreamWaitEvent(side, after));
	copy(pinned, result, cudaMemcpyDeviceToHost, side);
}

static void copy_nodes()
{
	copy(middle, pinned, cudaMemcpyHostToDevice);
	plain(stir, middle, middle);
	copy(result, first, cudaMemcpyDeviceToDevice);
	CHECK(cudaMemcpy2DAsync(result + 3, 256, middle + 5, 512, 100, 30, cudaMemcpyDeviceToDevice,
				stream));
	CHECK(cudaMemcpy2DAsync(result + 40, 256, pinned + 1, 128, 48, 20, cudaMemcpyHostToDevice,
				stream));
	plain(stir, result, result);
	copy(pinned, result, cudaMemcpyDeviceToHost);
}

static void memset_nodes()
{
	plain(stir, first, middle);
	CHECK(cudaMemsetAsync((char *)middle + 5, 0x5a, 1001, stream));
	CHECK(cudaMemset2DAsync(middle + 1024, 512, 0x17, 100, 20, stream));
	plain(stir, middle, result);
}

// A graph within a graph within the graph. Each has a launch of its own.
static void child_graphs()
{
	plain(stir, first, middle);
	if (frontier().graph) {
		cudaGraphNode_t own, nested;
		size_t count = 1;
		cudaGraph_t inner = capture(side, [] { plain(stir, middle, middle, 2, side); });
		cudaGraph_t outer = capture(side, [] { plain(stir, middle, middle, 1, side); });
		CHECK(cudaGraphGetNodes(outer, &own, &count));
		CHECK(cudaGraphAddChildGraphNode(&nested, outer, &own, 1, inner));
		cudaGraphNodeParams child = { cudaGraphNodeTypeGraph };
		child.graph.graph = outer;
		frontier().add(child);
		CHECK(cudaGraphDestroy(inner));
		CHECK(cudaGraphDestroy(outer));
	} else {
		plain(stir, middle, middle, 1);
		plain(stir, middle, middle, 2);
	}
	plain(stir, middle, result);
}

static void marked_nodes()
{
	plain(stir, first, middle);
	for (unsigned add = 1; add <= 2 && frontier().graph; add++) {
		plain(stir, middle, middle, add);
		mark_last_node();
	}
	plain(stir, middle, result);
}

// These come last, since with driver 580 the results of the nodes behind a disabled one vary.
static void marked_end()
{
	plain(stir, first, result);
	for (unsigned add = 1; add <= 2 && frontier().graph; add++) {
		plain(stir, result, result, add);
		mark_last_node();
	}
	if (frontier().graph) {
		CHECK(cudaMemsetAsync(result, 1, 64, stream));
		mark_last_node();
	}
}

static void disable(graph &built)
{
	for (cudaGraphNode_t node : built.marked)
		CHECK(cudaGraphNodeSetEnabled(built.executable, node, 0));
}

static void enable_by_level(graph &built)
{
	CHECK(cudaGraphNodeSetEnabled(built.executable, built.marked[0], level % 2));
}

// The program names its own kernel again, as XLA does. The template keeps the first arguments.
static void update(graph &built, int index, unsigned add)
{
	void *arguments[] = { &middle, &middle, &add };
	cudaKernelNodeParams node = { (void *)stir, dim3(COUNT / BLOCK), dim3(BLOCK), 0,
				      arguments };
	CHECK(cudaGraphExecKernelNodeSetParams(built.executable, built.marked[index], &node));
}

static void memory_nodes()
{
	unsigned *scratch;
	CHECK(cudaMallocAsync(&scratch, BYTES, stream));
	plain(stir, first, scratch);
	plain(stir, scratch, result);
	CHECK(cudaFreeAsync(scratch, stream));
}

// A loop of three turns between two launches.
static void conditional_node(bool stirs_in_body)
{
	plain(stir, first, middle);
	if (cudaGraph_t parent = frontier().graph) {
		cudaGraphConditionalHandle handle;
		cudaGraph_t body;
		CHECK(cudaGraphConditionalHandleCreate(&handle, parent, 1,
						       cudaGraphCondAssignDefault));
		cudaGraphNodeParams loop = { cudaGraphNodeTypeConditional };
		loop.conditional.handle = handle;
		loop.conditional.type = cudaGraphCondTypeWhile;
		loop.conditional.size = 1;
		frontier().add(loop);
		CHECK(cudaStreamBeginCaptureToGraph(side, loop.conditional.phGraph_out[0], nullptr,
						    nullptr, 0, cudaStreamCaptureModeThreadLocal));
		if (stirs_in_body)
			plain(stir, middle, middle, 1, side);
		count_down<<<1, 1, 0, side>>>(handle, middle + COUNT, 3);
		CHECK(cudaStreamEndCapture(side, &body));
	}
	plain(stir, middle, result);
}

struct work {
	void (*enqueue)();
	void (*after_instantiation)(graph &);
	void (*before_replay)(graph &); // of a graph that has its template
	void (*before)(), (*after)();
};

static const std::map<std::string, work> cases = {
	{ "cluster", { [] { launch(clustered, first, result, 0, cluster_of(2)); } } },
	{ "larger_cluster",
	  { [] { launch(clustered, first, result, 0, cluster_of(2 + 2 * NEW)); } } },
	{ "first_cluster",
	  { [] { launch(clustered, first, result, 0, NEW ? cluster_of(2) : attributes()); } } },
	{ "compiled_cluster", { [] { plain(paired, first, result); } } },
	{ "cooperative", { cooperative } },
	{ "cooperative_attribute",
	  { [] { launch(cooperating, first, result, 7, flag(cudaLaunchAttributeCooperative)); } } },
	{ "dependent", { dependent } },
	{ "large_shared", { [] { launch(roomy, first, result, 0, {}, room_size()); } } },
	{ "printf", { [] { plain(tiny, first, result); } } },
	{ "large_stack", { [] { plain(deep, first, result); } } },
	{ "device_variable", { [] { plain(reads_device, first, result); } } },
	{ "constant_variable", { [] { plain(reads_constant, first, result); } } },
	{ "constant_in_stream", { constant_in_stream } },
	{ "managed_variable", { [] { plain(reads_managed, first, result); } } },
	{ "host_node", { host_node } },
	{ "event_nodes", { event_nodes, nullptr, nullptr, make_input_late, take_output_early } },
	{ "copy_nodes", { copy_nodes } },
	{ "memset_nodes", { memset_nodes } },
	{ "child_graphs", { child_graphs } },
	{ "disabled_nodes", { marked_end, disable, enable_by_level } },
	{ "updated_nodes",
	  { marked_nodes, [](graph &built) { update(built, 0, 1000); },
	    [](graph &built) { update(built, 1, 2000 + level); } } },
	{ "memory_nodes", { memory_nodes } },
	{ "conditional_node", { [] { conditional_node(false); } } },
	{ "conditional_body", { [] { conditional_node(true); } } },
};

static void set_level(unsigned wanted)
{
	unsigned words[] = { 100 + wanted, 200 + wanted, 300 + wanted, 400 + wanted };
	level = wanted;
	CHECK(cudaMemcpyToSymbol(device_words, words, sizeof device_words));
	CHECK(cudaMemcpyToSymbol(constant_words, words, sizeof constant_words));
	CHECK(cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize,
				   room_size()));
	CHECK(cudaDeviceSynchronize());
	managed_words[0] = words[0];
}

static graph build(const work &chosen, bool keep_template)
{
	marked.clear();
	cudaGraph_t captured = capture(stream, chosen.enqueue);
	graph built = { instantiate(captured, true), keep_template, marked };
	if (chosen.after_instantiation)
		chosen.after_instantiation(built);
	if (!keep_template)
		CHECK(cudaGraphDestroy(captured));
	return built;
}

static void reset()
{
	for (unsigned i = 0; i < COUNT; i++)
		pinned[i] = 1000 + 17 * i + level;
	for (unsigned *values : { first, middle, result })
		CHECK(cudaMemsetAsync(values, 0, BYTES + sizeof *values, stream));
	copy(first, pinned, cudaMemcpyHostToDevice);
	CHECK(cudaMemcpyToSymbolAsync(device_words, first + COUNT, 4, 4, cudaMemcpyDeviceToDevice,
				      stream));
	CHECK(cudaDeviceSynchronize());
	managed_words[1] = host_calls = 0;
}

static unsigned digest(const unsigned *values)
{
	unsigned sum = 0;
	for (unsigned i = 0; i < COUNT; i++)
		sum = (sum ^ sum >> 15) * 0x9e3779b1 + values[i];
	return sum;
}

static void run(const work &chosen, graph *built)
{
	unsigned values[COUNT], written[2];
	reset();
	if (chosen.before)
		chosen.before();
	if (built && built->has_template && chosen.before_replay)
		chosen.before_replay(*built);
	if (built)
		CHECK(cudaGraphLaunch(built->executable, stream));
	else
		chosen.enqueue();
	if (chosen.after)
		chosen.after();
	CHECK(cudaDeviceSynchronize());
	CHECK(cudaMemcpy(values, result, BYTES, cudaMemcpyDeviceToHost));
	CHECK(cudaMemcpyFromSymbol(written, device_words, sizeof written));
	printf("= %u result %08x pinned %08x host calls %u device %u managed %u\n", values[0],
	       digest(values), digest(pinned), host_calls, written[1], managed_words[1]);
}

int main(int argc, char **argv)
{
	if (argc != 2 || !cases.count(argv[1]))
		return 2;
	const work &chosen = cases.at(argv[1]);
	std::map<std::string, graph> graphs;
	begin_program();
	stream = new_stream();
	side = new_stream();
	for (cudaEvent_t *event : { &before, &after })
		CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
	for (unsigned **values : { &first, &middle, &result })
		CHECK(cudaMalloc(values, BYTES + sizeof **values));
	CHECK(cudaMallocHost(&pinned, BYTES));
	set_level(0);
	// A kernel that loaded at its launch would wait for the one before it.
	cudaFuncAttributes unused;
	CHECK(cudaFuncGetAttributes(&unused, following));
	CHECK(cudaFuncGetAttributes(&unused, delay));
	CHECK(cudaFuncGetAttributes(&unused, count_down));
	serve([&](const std::string &verb, std::istream &words) {
		std::string name, fate;
		words >> name >> fate;
		if (verb == "run")
			return run(chosen, name == "eager" ? nullptr : &graphs.at(name));
		if (verb == "build")
			graphs[name] = build(chosen, fate == "kept");
		else
			set_level(std::stoi(name));
		puts("done");
	});
}
