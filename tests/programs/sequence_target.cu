// Launches the kernel of sequence.cu without a pause from eight threads, each in its own way.
//
//   lanes    JSON for each thread: the versions that ran in a batch that began after this line, the
//            launches so far, and what has gone wrong so far
//   memory   the bytes of the GPU's memory that are in use
#include <atomic>
#include <cstring>
#include <thread>

#include "checked.h"
#include "sequence.cu"

constexpr unsigned NODES = 4, GROUPS = 4;

struct lane {
	const char *name;
	void (*enqueue)(lane &); // a multiple of NODES launches
	cudaStream_t stream, second;
	cudaGraphExec_t destroyed, kept;
	cells *own;
	findings *found;
	unsigned launches;
	std::atomic<unsigned> versions, lost, answered;
};

static std::atomic<unsigned> asked, closed;

static void launch(lane &self, unsigned place, unsigned period)
{
	count_launch<<<CELLS / BLOCK, BLOCK, 0, self.stream>>>(self.own, self.found, place, period,
							       CELLS);
	CHECK(cudaGetLastError());
}

static void eager(lane &self)
{
	for (unsigned i = 0; i < NODES; i++)
		launch(self, self.launches++, ~0u);
}

static void with_config(lane &self)
{
	cudaLaunchConfig_t config = { dim3(CELLS / BLOCK), dim3(BLOCK), 0, self.stream };
	for (unsigned i = 0; i < NODES; i++)
		CHECK(cudaLaunchKernelEx(&config, count_launch, self.own, self.found,
					 self.launches++, ~0u, CELLS));
}

static void replay(lane &self, cudaGraphExec_t graph, cudaStream_t stream)
{
	CHECK(cudaGraphLaunch(graph, stream));
	self.launches += NODES;
}

static void without_template(lane &self)
{
	replay(self, self.destroyed, self.stream);
}

static void with_template(lane &self)
{
	replay(self, self.kept, self.stream);
}

static void graphs_and_eager(lane &self)
{
	without_template(self);
	eager(self);
	with_template(self);
	eager(self);
}

// Each graph is destroyed while its launch may still be queued.
static void passing_graphs(lane &self)
{
	cudaGraph_t graph = capture(self.stream, [&] { eager(self); });
	cudaGraphExec_t executable = instantiate(graph, false);
	CHECK(cudaGraphLaunch(executable, self.stream));
	CHECK(cudaGraphExecDestroy(executable));
}

// Only the driver's promise that one executable's launches run in turn keeps these in order.
static void two_streams(lane &self)
{
	replay(self, self.destroyed, self.stream);
	replay(self, self.destroyed, self.second);
}

static void prepare(lane &self)
{
	self.stream = new_stream();
	self.second = new_stream();
	CHECK(cudaMalloc(&self.own, sizeof *self.own));
	CHECK(cudaMemset(self.own, 0, sizeof *self.own));
	CHECK(cudaMallocHost(&self.found, sizeof *self.found));
	memset((void *)self.found, 0, sizeof *self.found);
	auto nodes = [&] {
		for (unsigned i = 0; i < NODES; i++)
			launch(self, i, NODES);
	};
	self.destroyed = instantiate(capture(self.stream, nodes), false);
	self.kept = instantiate(capture(self.stream, nodes), true);
}

static void work(lane *self)
{
	CHECK(cudaSetDevice(0));
	for (;;) {
		unsigned question = asked, versions = 0;
		for (unsigned i = 0; i < GROUPS; i++)
			self->enqueue(*self);
		CHECK(cudaStreamSynchronize(self->stream));
		CHECK(cudaStreamSynchronize(self->second));
		for (unsigned i = 0; i < VERSIONS; i++) {
			versions |= self->found->ran[i] << i;
			self->found->ran[i] = 0;
		}
		self->lost |= self->found->launches != self->launches;
		if (self->answered != question) {
			self->versions = versions;
			self->answered = question;
			// Beside all of these launches, the driver takes a second to instantiate a
			// graph.
			while (closed < question)
				usleep(50);
		}
	}
}

static lane lanes[] = {
	{ "eager", eager },
	{ "eager too", eager },
	{ "cudaLaunchKernelEx", with_config },
	{ "graph without its template", without_template },
	{ "graph with its template", with_template },
	{ "graphs and eager", graphs_and_eager },
	{ "passing graphs", passing_graphs },
	{ "graph in two streams", two_streams },
};

static void print_lanes()
{
	asked++;
	for (lane &each : lanes) {
		while (each.answered != asked)
			usleep(50);
		printf("%s\"%s\": {\"versions\": %u, \"launches\": %u, \"faults\": \"%s%s%s%s\"}",
		       &each == lanes ? "{" : ", ", each.name, each.versions.load(),
		       each.found->launches, each.lost ? " lost" : "",
		       each.found->out_of_order ? " out-of-order" : "",
		       each.found->mixed ? " mixed" : "",
		       each.found->misshapen ? " misshapen" : "");
	}
	closed++;
	puts("}");
}

int main()
{
	begin_program();
	for (lane &each : lanes)
		prepare(each);
	CHECK(cudaDeviceSynchronize());
	for (lane &each : lanes)
		std::thread(work, &each).detach();
	serve([](const std::string &verb, std::istream &) {
		size_t unused, total;
		if (verb == "lanes")
			return print_lanes();
		CHECK(cudaMemGetInfo(&unused, &total));
		printf("%zu\n", total - unused);
	});
}
