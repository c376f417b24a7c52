/*
 * driver_target MODE BOARD CUBIN: a program of the driver API, so it runs on the simulated driver
 * too. Modes: idle, once, graph, twins and twins_graph (each launch has a twin in a second stream),
 * spin, gated, busy (more threads and streams), churn (also loads and unloads a module), late (CUDA
 * starts when the gate opens), and waves, waves_graph and crowd (launches of many blocks, with no
 * pause between them). It obeys commands on its standard input, and answers each with a line.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "../../daemon/wire/tools_table.h"
#include "board_map.h"

static struct board *board;
static CUdeviceptr on_gpu;
static CUcontext context;
static CUmodule module;
static const char *mode, *cubin;
static volatile sig_atomic_t signals_seen;
static _Atomic unsigned interruptions;

static void check(CUresult result)
{
	if (result && !board->error)
		board->error = result;
}

static bool going(void)
{
	return !board->stop && !board->error;
}

static CUfunction kernel(CUmodule from, const char *name)
{
	CUfunction function = NULL;
	check(cuModuleGetFunction(&function, from, name));
	return function;
}

static CUstream new_stream(void)
{
	CUstream stream = NULL;
	check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	return stream;
}

static void launch(CUfunction function, CUstream stream, CUdeviceptr argument)
{
	if (function)
		check(cuLaunchKernel(function, board->blocks, 1, 1, 1, 1, 1, 0, stream,
				     (void *[]){ &argument }, NULL));
}

static void run(CUfunction function, CUstream stream, CUdeviceptr argument)
{
	launch(function, stream, argument);
	check(cuStreamSynchronize(stream));
}

static CUgraphExec end_capture(CUstream stream)
{
	CUgraph graph = NULL;
	CUgraphExec replay = NULL;
	check(cuStreamEndCapture(stream, &graph));
	check(cuGraphInstantiateWithFlags(&replay, graph, 0));
	return replay;
}

static void *main_loop(void *unused)
{
	check(cuCtxSetCurrent(context));
	bool own_kernel = !strcmp(mode, "spin") || !strcmp(mode, "gated");
	CUfunction function = kernel(module, own_kernel ? mode : "once");
	size_t count = strncmp(mode, "twins", strlen("twins")) == 0 ? 2 : 1;
	CUstream streams[2];
	CUgraphExec replays[2] = { 0 };
	for (size_t i = 0; i < count; i++) {
		streams[i] = new_stream();
		if (!strstr(mode, "graph"))
			continue;
		check(cuStreamBeginCapture(streams[i], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
		launch(function, streams[i], on_gpu);
		replays[i] = end_capture(streams[i]);
	}
	for (; going(); board->rounds++) {
		for (size_t i = 0; i < count; i++) {
			if (replays[i])
				check(cuGraphLaunch(replays[i], streams[i]));
			else
				launch(function, streams[i], on_gpu);
		}
		for (size_t i = 0; i < count; i++)
			check(cuStreamSynchronize(streams[i]));
	}
	return unused;
}

static void *waves_loop(void *unused)
{
	check(cuCtxSetCurrent(context));
	bool crowd = !strcmp(mode, "crowd");
	CUfunction function = kernel(module, crowd ? mode : "waves");
	CUstream stream = new_stream();
	CUgraphExec replay = NULL;
	/* Shared memory keeps few blocks resident, which makes many waves and quick suspensions. */
	unsigned blocks = 64 * board->blocks, shared = 48 << 10;
	bool capturing = !strcmp(mode, "waves_graph");
	if (capturing)
		check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	for (; going(); board->rounds++, capturing = false) {
		check(replay ? cuGraphLaunch(replay, stream)
			     : cuLaunchKernel(function, blocks, 1, 1, crowd ? 256 : 1, 1, 1,
					      crowd ? 0 : shared, stream, (void *[]){ &on_gpu },
					      NULL));
		if (capturing)
			replay = end_capture(stream);
	}
	return unused;
}

/* Counts on the GPU and checks every result, with the allocator in use all the while. */
static void *count_loop(void *unused)
{
	uint32_t zeros[MOST_BLOCKS] = { 0 };
	CUdeviceptr counters;
	check(cuCtxSetCurrent(context));
	check(cuMemAlloc(&counters, sizeof zeros));
	check(cuMemcpyHtoD(counters, zeros, sizeof zeros));
	check(cuStreamSynchronize(NULL));
	CUfunction count = kernel(module, "count");
	CUstream stream = new_stream();
	for (uint32_t round = 1; going(); round++) {
		uint32_t *seen = malloc(sizeof zeros + round % 4096);
		run(count, stream, counters);
		check(cuMemcpyDtoH(seen, counters, sizeof zeros));
		for (uint32_t i = 0; i < board->blocks && going(); i++)
			if (seen[i] != round)
				board->wrong++;
		free(seen);
		board->side_rounds++;
	}
	return unused;
}

enum { COPIERS = 16, LAUNCHERS = 8 };
static CUdeviceptr copied;

static void *copy_loop(void *unused)
{
	check(cuCtxSetCurrent(context));
	for (uint32_t word; going();)
		check(cuMemcpyDtoH(&word, copied, sizeof word));
	return unused;
}

static void *module_loop(void *unused)
{
	check(cuCtxSetCurrent(context));
	for (CUmodule passing; going(); usleep(20000)) {
		check(cuModuleLoad(&passing, cubin));
		kernel(passing, "_ZN6shapes9fill_moreEP5board");
		check(cuModuleUnload(passing));
	}
	return unused;
}

/* A debugger that stopped this thread would make these calls fail with EINTR. */
static void *sleep_loop(void *unused)
{
	sigset_t own;
	sigemptyset(&own);
	sigaddset(&own, SIGRTMIN + 1);
	while (going())
		if (sigtimedwait(&own, NULL, &(struct timespec){ .tv_nsec = 50000000 }) < 0 &&
		    errno == EINTR)
			interruptions++;
	return unused;
}

/* Looks like a thread that the driver has left behind in a detach. */
static void *linger(void *unused)
{
	pthread_setname_np(pthread_self(), "cuda00001400006");
	board->gate = 1;
	usleep(200000);
	board->gate = 0;
	return unused;
}

static void start(void *(*loop)(void *))
{
	sigset_t counted, old;
	pthread_t thread;
	sigemptyset(&counted);
	sigaddset(&counted, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &counted, &old);
	pthread_create(&thread, NULL, loop, NULL);
	pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void on_signal(int number)
{
	if (number == SIGSEGV)
		abort();
	signals_seen++;
}

/* Loads the module into a context of its own on that GPU, and runs one kernel there each time. */
static void run_elsewhere(int ordinal)
{
	static CUcontext other;
	static CUmodule copy;
	if (!other) {
		check(cuCtxCreate_v4(&other, NULL, 0, ordinal));
		check(cuModuleLoad(&copy, cubin));
	}
	check(cuCtxSetCurrent(other));
	run(kernel(copy, "_ZN6shapes9fill_moreEP5board"), NULL, on_gpu);
	check(cuCtxSetCurrent(context));
}

/* A module, a library of the driver's, or a shared object that has its own runtime. */
static struct plugin {
	CUmodule module;
	CUlibrary library;
	void *object;
} plugin;

static void load_plugin(const char *kind, const char *path)
{
	plugin = (struct plugin){ 0 };
	if (!strcmp(kind, "load_object")) {
		plugin.object = dlopen(path, RTLD_NOW);
	} else if (!strcmp(kind, "load_library")) {
		check(cuLibraryLoadFromFile(&plugin.library, path, NULL, NULL, 0, NULL, NULL, 0));
		check(cuLibraryGetModule(&plugin.module, plugin.library));
	} else {
		check(cuModuleLoad(&plugin.module, path));
	}
}

static void unload_plugin(void)
{
	check(plugin.object    ? (CUresult)dlclose(plugin.object)
	      : plugin.library ? cuLibraryUnload(plugin.library)
			       : cuModuleUnload(plugin.module));
}

static void run_plugin(const char *name, CUstream stream)
{
	CUresult (*own)(unsigned, CUdeviceptr) =
		plugin.object ? dlsym(plugin.object, "run_plugin") : NULL;
	if (own)
		check(own(board->blocks, on_gpu));
	else
		run(kernel(plugin.module, name), stream, on_gpu);
}

static void start_copiers(void)
{
	check(cuMemAlloc(&copied, sizeof(uint32_t)));
	for (int i = 0; i < COPIERS; i++)
		start(copy_loop);
}

enum { MAPPING_SIZE = 2 << 20 };

static void map_memory(void)
{
	CUmemAccessDesc access = { { CU_MEM_LOCATION_TYPE_DEVICE },
				   CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUmemAllocationProp kind = { CU_MEM_ALLOCATION_TYPE_PINNED, .location = access.location };
	CUmemGenericAllocationHandle handle = 0;
	CUdeviceptr address = 0;
	check(cuMemCreate(&handle, MAPPING_SIZE, &kind, 0));
	check(cuMemAddressReserve(&address, MAPPING_SIZE, 0, 0, 0));
	check(cuMemMap(address, MAPPING_SIZE, 0, handle, 0));
	check(cuMemSetAccess(address, MAPPING_SIZE, &access, 1));
	check(cuMemRelease(handle));
	printf("%#llx ", address);
}

static void obey_gpu_command(const char *command, const char *argument)
{
	static CUstream stream;
	if (!stream)
		stream = new_stream();
	if (!strncmp(command, "load", strlen("load")))
		load_plugin(command, argument);
	else if (!strcmp(command, "unload"))
		unload_plugin();
	else if (!strcmp(command, "plugin"))
		run_plugin(*argument ? argument : "plugin", stream);
	else if (!strcmp(command, "run"))
		run(kernel(module, argument), stream, on_gpu);
	else if (!strcmp(command, "elsewhere"))
		run_elsewhere((int)strtol(argument, NULL, 10));
	else if (!strcmp(command, "capture"))
		check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	else if (!strcmp(command, "capture_globally"))
		check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	else if (!strcmp(command, "launch"))
		launch(kernel(module, argument), stream, on_gpu);
	else if (!strcmp(command, "copy"))
		start_copiers();
	else if (!strcmp(command, "map"))
		map_memory();
	else if (!strcmp(command, "unmap"))
		check(cuMemUnmap(strtoull(argument, NULL, 0), MAPPING_SIZE));
	else if (!strcmp(command, "replay"))
		check(cuGraphLaunch(end_capture(stream), stream));
	else
		check(cuStreamSynchronize(stream));
}

/* The child keeps every descriptor, and lasts as long as we do. */
static void fork_child(void)
{
	if (fork())
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sleep(LIFETIME_S);
	_exit(0);
}

static void ignore_event(void)
{
}

/* Takes the driver's callback, as CUPTI does. */
static void start_profiler(void)
{
	const struct tools_table *table = NULL;
	uint32_t subscription;
	check(cuGetExportTable((const void **)&table, &(CUuuid){ TOOLS_TABLE_ID }));
	check(table->subscribe(&subscription, (void *)ignore_event, NULL));
}

static void obey(char *line)
{
	const char *command = strsep(&line, " \n"), *argument = line ? strsep(&line, "\n") : "";
	struct sigaction crash;
	if (!strcmp(command, "fork")) {
		fork_child();
	} else if (!strcmp(command, "profile")) {
		start_profiler();
	} else if (!strcmp(command, "exec")) {
		execlp("sleep", "sleep", "60", NULL);
	} else if (!strcmp(command, "launchers")) {
		for (int i = 0; i < LAUNCHERS; i++)
			start(main_loop);
	} else if (!strcmp(command, "linger")) {
		start(linger);
	} else if (!strcmp(command, "signals")) {
		sigaction(SIGSEGV, NULL, &crash);
		printf("%d %u %d ", signals_seen, interruptions, crash.sa_handler == on_signal);
	} else {
		obey_gpu_command(command, argument);
	}
	puts("ok");
}

static void start_cuda(void)
{
	CUdevice device;
	int blocks = 0;
	check(cuInit(0));
	check(cuDeviceGet(&device, 0));
	check(cuDeviceGetAttribute(&blocks, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
	check(cuDevicePrimaryCtxRetain(&context, device));
	check(cuCtxSetCurrent(context));
	check(cuMemHostRegister(board, sizeof *board,
				CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
	check(cuMemHostGetDevicePointer(&on_gpu, board, 0));
	check(cuModuleLoad(&module, cubin));
	board->blocks = (uint32_t)blocks;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	mode = argv[1];
	cubin = argv[3];
	board = board_map(argv[2]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGRTMIN, on_signal);
	signal(SIGSEGV, on_signal);
	puts("started");
	while (!strcmp(mode, "late") && !board->gate)
		usleep(1000);
	start_cuda();
	/* Loading a kernel later would wait for the one that never returns. */
	if (!strcmp(mode, "spin"))
		kernel(module, "count");
	if (strcmp(mode, "idle") != 0)
		start(strstr(mode, "waves") || !strcmp(mode, "crowd") ? waves_loop : main_loop);
	start(sleep_loop);
	for (int i = 0; i < 2 && (!strcmp(mode, "busy") || !strcmp(mode, "churn")); i++)
		start(count_loop);
	if (!strcmp(mode, "churn"))
		start(module_loop);
	for (char line[4096]; fgets(line, sizeof line, stdin);)
		obey(line);
	board->stop = 1;
	/* The threads may be inside the driver, which exit() would tear down under them. */
	_exit(board->error != 0);
}
