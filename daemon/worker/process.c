#include "worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/procfs.h"
#include "worker/libcuda.h"

struct error *process_open(struct process *process, pid_t pid, uint64_t start_time)
{
	autofree char *path = xasprintf("/proc/%d/mem", pid);
	*process = (struct process){ .pid = pid, .pidfd = proc_open_pidfd(pid) };
	process->memory = open(path, O_RDWR | O_CLOEXEC);
	int failure = errno;
	/*
	 * Read the start time after opening both descriptors: a match shows that they belong to
	 * this process.
	 */
	struct proc_stat stat;
	if (!proc_stat(pid, &stat) || stat.start_time != start_time)
		return error_new(ERR_NO_PROCESS,
				 "there is no process %d; cudaliv ps lists those that use CUDA",
				 pid);
	process->maps = proc_read(pid, "maps");
	if (process->memory >= 0 &&
	    maps_find_library(process->maps, "libcuda.so", &process->libcuda, NULL))
		return NULL;
	/* /proc shows a process's memory only through its main thread. */
	autofree char *size = proc_status(pid, "VmSize");
	if (!size)
		return error_new(ERR_NO_PROCESS,
				 "process %d is exiting, or has no main thread in user space; "
				 "cudaliv ps lists those that can be attached",
				 pid);
	if (process->memory < 0)
		return error_new(ERR_PTRACE, "cannot open the memory of process %d: %s", pid,
				 strerror(failure));
	return NULL;
}

bool process_alive(const struct process *process)
{
	char byte;
	/* A dead address space reads as empty; a live one gives data or an error. */
	return pread(process->memory, &byte, 1, (off_t)process->libcuda) != 0;
}

struct error *process_gone_error(const struct process *process)
{
	return error_new(
		ERR_EXITED,
		"process %d has exited or started another program; attach to a running one",
		process->pid);
}

bool process_read(const struct process *process, uint64_t address, void *buffer, size_t size)
{
	return pread(process->memory, buffer, size, (off_t)address) == (ssize_t)size;
}

bool process_write(const struct process *process, uint64_t address, const void *data, size_t size)
{
	return pwrite(process->memory, data, size, (off_t)address) == (ssize_t)size;
}

uint64_t process_symbol(const struct process *process, const char *name)
{
	const char *own = libcuda_symbol(name);
	return own ? process->libcuda + (uint64_t)(own - libcuda_base()) : 0;
}

uint32_t process_get(const struct process *process, const char *variable)
{
	uint32_t value;
	return process_read(process, process_symbol(process, variable), &value, sizeof value)
		       ? value
		       : 0;
}

bool process_put(const struct process *process, const char *variable, uint32_t value)
{
	return process_write(process, process_symbol(process, variable), &value, sizeof value);
}
