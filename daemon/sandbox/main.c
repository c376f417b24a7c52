/*
 * cudalive-sandbox runs a captured launch at the program's addresses. A fault or a hang ends only
 * this process. Given a capture file, it replays the file. Otherwise it serves the daemon.
 */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"
#include "sandbox/replay.h"
#include "sandbox/runs.h"
#include "wire/fault_mark.h"

enum { LOOK_EVERY_MS = 50 };

static struct runner runner;
static pid_t program;

static struct error *read_description(struct capture *ret)
{
	CLEANUP(bytes_free) struct bytes description = { 0 };
	lseek(SANDBOX_DESCRIPTION_FD, 0, SEEK_SET);
	TRY(file_read_fd(SANDBOX_DESCRIPTION_FD, "the description", SIZE_MAX, &description));
	return capture_parse(&description, ret);
}

static struct error *load(enum slot slot, struct sandbox_reply *reply)
{
	CLEANUP(capture_free) struct capture described = { 0 };
	struct kernel *kernel = &runner.kernels[slot % SLOT_EMPTY];
	TRY(read_description(&described));
	kernel_unload(kernel);
	CUresult result = kernel_open(&described.kernel, &described, kernel);
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		return driver_error(result, "cuModuleLoadData");
	reply->end = result ? RUN_REFUSED : RUN_ENDED;
	snprintf(reply->text, sizeof reply->text, "%s", result_name(result));
	return NULL;
}

static struct error *serve(const struct sandbox_request *request, struct sandbox_reply *reply)
{
	switch (request->op) {
	case SANDBOX_OPEN:
		program = request->program;
		TRY(read_description(&runner.capture));
		return runner_open(&runner);
	case SANDBOX_SET:
		return runner_set(&runner, *request->spans);
	case SANDBOX_LOAD:
		return load(request->slot, reply);
	case SANDBOX_RUN:
		return runner_run(&runner, request, reply);
	default:
		return runner_time(&runner, request, reply);
	}
}

/*
 * Leaves a fault mark, except for a run of the old kernel. That kernel ran correctly in the
 * program, so its fault can only come from a page that the capture lacks.
 */
static void mark_fault(const struct sandbox_request *request, const struct gpu_id *gpu)
{
	if (request->op == SANDBOX_RUN && request->slot == SLOT_OLD)
		return;
	autofree char *folder = folder_of_state(), *path = fault_mark_path(gpu);
	free(folder_make_private(folder));
	free(file_replace_privately(path, "", 0));
}

/*
 * Whether the sandbox should exit: the program may need the GPU's memory, or has ended and may have
 * been started again.
 */
static bool is_in_the_way(void)
{
	size_t available = SIZE_MAX, total;
	if (runner.stream)
		cuda.cuMemGetInfo_v2(&available, &total);
	return available >> 20 < SANDBOX_YIELD_MIB ||
	       (program && !proc_stat(program, &(struct proc_stat){ 0 }));
}

static bool await_request(struct sandbox_request *ret)
{
	while (!wait_readable(SANDBOX_SOCKET_FD, LOOK_EVERY_MS))
		if (is_in_the_way())
			return false;
	return recv(SANDBOX_SOCKET_FD, ret, sizeof *ret, 0) == sizeof *ret;
}

int main(int argc, char **argv)
{
	struct sandbox_request request;
	if (argc == 2)
		return replay_file(argv[1]);
	/* Under Yama, lets the daemon's worker look at a fault. */
	prctl(PR_SET_PTRACER, (unsigned long)getppid());
	/* If the host runs out of memory, the OOM killer picks this process before the program. */
	autoclose int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	write_all(score, "1000", strlen("1000"));
	for (bool goes_on = true; goes_on && await_request(&request);) {
		struct sandbox_reply reply = { 0 };
		autofree struct error *err = serve(&request, &reply);
		if (err) {
			reply.code = err->code;
			snprintf(reply.text, sizeof reply.text, "%s", err->message);
		}
		if (reply.end == RUN_FAULTED)
			mark_fault(&request, &runner.gpu);
		send(SANDBOX_SOCKET_FD, &reply, sizeof reply, MSG_NOSIGNAL);
		goes_on = !err && reply.end < RUN_FAULTED;
	}
	/* The driver's own teardown would wait for a kernel that hangs. */
	_exit(0);
}
