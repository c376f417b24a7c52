#include "trial/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend/reserve.h"
#include "base/cancel.h"
#include "base/child.h"
#include "base/file.h"

/*
 * The GPU memory that a sandbox needs besides the capture: a context, and a buffer twice the size
 * of the L2 cache.
 */
enum { OVERHEAD_MIB = 768 };
enum { STARTS = 3, ANSWER_MS = 60000 };

bool sandbox_is_running(const struct sandbox *sandbox)
{
	return sandbox->pid && !wait_readable(sandbox->socket, 0);
}

void sandbox_stop(struct sandbox *sandbox)
{
	if (!sandbox->pid)
		return;
	kill(sandbox->pid, SIGKILL);
	child_abandon(sandbox->pid);
	close(sandbox->socket);
	close(sandbox->description);
	munmap(sandbox->memory.data, MAX(sandbox->memory.size, CAPTURE_PAGE));
	*sandbox = (struct sandbox){ 0 };
}

void sandbox_send(const struct sandbox *sandbox, const struct sandbox_request *request)
{
	send(sandbox->socket, request, sizeof *request, MSG_NOSIGNAL);
}

static struct error *receive(const struct sandbox *sandbox, double timeout_ms,
			     struct sandbox_reply *reply)
{
	for (double until = now_ms() + timeout_ms;
	     !wait_readable(sandbox->socket, CANCEL_POLL_MS);) {
		TRY(cancel_check());
		if (now_ms() > until)
			return error_new(ERR_TIMEOUT, "the sandbox does not answer; try again");
	}
	if (recv(sandbox->socket, reply, sizeof *reply, 0) != sizeof *reply)
		return error_new(
			ERR_DRIVER,
			"the sandbox has ended, as it does when memory runs low; try again");
	reply->text[sizeof reply->text - 1] = 0;
	return reply->code ? error_new(reply->code, "%s", reply->text) : NULL;
}

struct error *sandbox_call(struct sandbox *sandbox, const struct sandbox_request *request,
			   struct sandbox_reply *reply)
{
	sandbox_send(sandbox, request);
	struct error *err =
		receive(sandbox, ANSWER_MS + (1. + request->rounds) * request->limit_ms, reply);
	if (err || reply->end >= RUN_FAULTED)
		sandbox_stop(sandbox);
	return err;
}

static struct error *limit_error(void)
{
	return error_new(ERR_LIMIT, "cannot start the sandbox: %s; raise cudalived's limits",
			 strerror(errno));
}

static struct error *call_with(struct sandbox *sandbox, const struct capture *described,
			       const struct sandbox_request *request, struct sandbox_reply *reply)
{
	CLEANUP(bytes_free) struct bytes description = capture_describe(described);
	if (!ftruncate(sandbox->description, 0) && !lseek(sandbox->description, 0, SEEK_SET) &&
	    write_all(sandbox->description, description.data, description.size))
		return sandbox_call(sandbox, request, reply);
	struct error *err = limit_error();
	sandbox_stop(sandbox);
	return err;
}

struct error *sandbox_load(struct sandbox *sandbox, enum slot slot, const struct capture *described,
			   struct sandbox_reply *reply)
{
	return call_with(sandbox, described, &(struct sandbox_request){ SANDBOX_LOAD, slot },
			 reply);
}

struct error *sandbox_set(struct sandbox *sandbox, uint64_t offset, const struct bytes *bytes)
{
	struct sandbox_request request = { SANDBOX_SET,
					   .spans = { { offset, offset + bytes->size } } };
	memcpy(sandbox->memory.data + offset, bytes->data, bytes->size);
	return sandbox_call(sandbox, &request, &(struct sandbox_reply){ 0 });
}

static struct error *spawn(struct sandbox *sandbox, const struct sandbox_place *place,
			   uint64_t size)
{
	autofree char *program = NULL;
	char gpu[GPU_NAME_SIZE];
	int ends[2];
	pid_t pid = 0;
	TRY(own_file_find(SANDBOX_PROGRAM, &program));
	autoclose int memory = memfd_create("cudalive-memory", MFD_CLOEXEC);
	autoclose int description = memfd_create("cudalive-description", MFD_CLOEXEC);
	if (memory < 0 || description < 0 || ftruncate(memory, (off_t)MAX(size, CAPTURE_PAGE)) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return limit_error();
	autoclose int own = ends[0], its = ends[1];
	void *shared = mmap(NULL, MAX(size, CAPTURE_PAGE), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, memory, 0);
	if (shared == MAP_FAILED)
		return limit_error();
	gpu_id_format(&place->gpu, gpu);
	autofree char *setting = xasprintf("CUDA_VISIBLE_DEVICES=%s", gpu);
	const char *argv[] = { program, NULL };
	const int fds[] = { -1, -1, -1, its, memory, description };
	struct error *err = place->program
				    ? child_start_with(setting, argv, fds, ARRAY_SIZE(fds), &pid)
				    : child_start(argv, fds, ARRAY_SIZE(fds), &pid);
	if (err)
		munmap(shared, MAX(size, CAPTURE_PAGE));
	else
		*sandbox = (struct sandbox){
			pid, take_fd(&own), take_fd(&description), { shared, size }
		};
	return err;
}

static struct error *check_room(const struct sandbox_place *place, uint64_t size)
{
	double needed = OVERHEAD_MIB + in_mib(2 * size + PROGRAMS_SPARE_BYTES),
	       available = place->program ? (double)gpu_free_mib(&place->gpu) : needed;
	return available >= needed
		       ? NULL
		       : error_new(
				 ERR_LIMIT,
				 "the GPU has %.0f MiB free, and the sandbox needs %.0f, of which "
				 "%.0f stay for the program; free some memory",
				 available, needed, in_mib(PROGRAMS_SPARE_BYTES));
}

struct error *sandbox_start(struct sandbox *sandbox, const struct sandbox_place *place,
			    const struct capture *capture, const struct bytes *memory)
{
	const struct sandbox_request request = { SANDBOX_OPEN, .program = place->program };
	const struct capture regions = { .stack = capture->stack,
					 .kernel.name = "",
					 .regions = capture->regions,
					 .region_count = capture->region_count };
	struct error *err = NULL;
	sandbox_stop(sandbox);
	TRY(check_room(place, capture->size));
	for (int start = 0; !start || (err && err->code == ERR_BUSY && start < STARTS); start++) {
		free(err);
		TRY(spawn(sandbox, place, capture->size));
		err = call_with(sandbox, &regions, &request, &(struct sandbox_reply){ 0 });
	}
	return err ? err : sandbox_set(sandbox, 0, memory);
}
