/*
 * The target loads a copy of the library from a file in memory. So it need not see cudalive's
 * files, as in a container, and an upgrade of those files does not affect it. The file's descriptor
 * stays open: the loader knows the library by a path with that number, which no other file must
 * get.
 */
#include "worker/inject.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/procfs.h"
#include "wire/channel.h"
#include "worker/calls.h"
#include "worker/loaded.h"
#include "worker/session.h"

struct glibc {
	uint64_t dlopen, syscall;
};

struct block {
	char name[sizeof AGENT_COPY], self[sizeof "/proc/self"];
	char pid[16], path[64];
};

#define AT(member) offsetof(struct block, member)

/* Before glibc 2.34, dlopen is in libdl, and the files have their release in their names. */
static struct error *find_glibc(const struct process *process, struct glibc *ret)
{
	static const char *const homes[] = { "libc.so", "libc-2.", "libdl.so", "libdl-2." };
	*ret = (struct glibc){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(homes) && !(ret->dlopen && ret->syscall); i++) {
		ret->dlopen =
			ret->dlopen ? ret->dlopen : loaded_export(process, homes[i], "dlopen");
		ret->syscall =
			ret->syscall ? ret->syscall : loaded_export(process, homes[i], "syscall");
	}
	return ret->dlopen && ret->syscall ? NULL
					   : decline("the program lacks glibc's dlopen, which is "
						     "needed to load the agent");
}

struct error *inject_check(const struct process *process)
{
	struct glibc glibc;
	return find_glibc(process, &glibc);
}

/* Returns the agent's entry point in the target, or 0 if the target has not loaded the agent. */
static uint64_t find_entry(void)
{
	uint64_t base;
	Elf64_Ehdr header;
	return proc_find_library(session.process.pid, "memfd:" AGENT_COPY, &base, NULL) &&
			       process_read(&session.process, base, &header, sizeof header)
		       ? base + header.e_entry
		       : 0;
}

static struct error *fill(int64_t fd, const struct bytes *library)
{
	autofree char *path = xasprintf("/proc/%d/fd/%d", session.process.pid, (int)fd);
	autoclose int copy = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
	/* Only a file in memory has seals, so this writes to no file of the program's. */
	return copy >= 0 && fcntl(copy, F_GET_SEALS) == 0 &&
			       write_all(copy, library->data, library->size) &&
			       !fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW)
		       ? NULL
		       : decline("cudalived cannot hand the agent to the program through /proc");
}

static struct error *load_from(struct series *series, const struct glibc *glibc, int64_t fd,
			       const struct bytes *library)
{
	struct block *block = series->block;
	TRY(fill(fd, library));
	/*
	 * Get the target's pid as its own /proc shows it. Given a path under /proc/self, a debugger
	 * would open one of its own files.
	 */
	TRY(series_run(series, (struct remote_call){
				       glibc->syscall,
				       { SYS_readlink, AT(self), AT(pid), sizeof block->pid - 1 },
				       .into_block = 1 << 1 | 1 << 2 }));
	snprintf(block->path, sizeof block->path, "/proc/%s/fd/%d", block->pid, (int)fd);
	TRY(series_run(series, (struct remote_call){
				       glibc->dlopen, { AT(path), RTLD_NOW }, .into_block = 1 }));
	return find_entry()
		       ? NULL
		       : decline("the program could not load the agent; it needs glibc 2.28 or "
				 "later, /proc, and the right to run code from a memfd");
}

static struct error *load(const char *path)
{
	CLEANUP(bytes_free) struct bytes library = { 0 };
	struct block block = { AGENT_COPY, "/proc/self" };
	struct series series = { &block, sizeof block };
	struct glibc glibc;
	int64_t fd = -1;
	TRY(find_glibc(&session.process, &glibc));
	TRY(file_read(path, SIZE_MAX, &library));
	TRY(series_run(&series, (struct remote_call){ glibc.syscall,
						      { SYS_memfd_create, AT(name),
							MFD_CLOEXEC | MFD_ALLOW_SEALING },
						      .into_block = 1 << 1,
						      .system_result = &fd }));
	if (fd < 0)
		return decline("the program cannot create a memfd for the agent, and may have too "
			       "many open files");
	struct error *err = load_from(&series, &glibc, fd, &library);
	if (err && err->code == ERR_NO_FAST_ROUTE)
		free(series_run(&series, (struct remote_call){ glibc.syscall,
							       { SYS_close, (uint64_t)fd } }));
	return err;
}

struct error *inject_agent(const char *path, uint64_t *ret)
{
	struct agent_opening opening = { sizeof opening, -1 };
	uint64_t entry = find_entry();
	if (!entry)
		TRY(load(path));
	TRY(series_run(&(struct series){ &opening, sizeof opening },
		       (struct remote_call){ entry ? entry : find_entry(), .into_block = 1 }));
	*ret = (uint64_t)opening.fd;
	return opening.fd >= 0
		       ? NULL
		       : decline("the program cannot start the agent's thread or open its channel");
}
