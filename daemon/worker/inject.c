#include "worker/inject.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include "base/procfs.h"
#include "wire/channel.h"
#include "worker/calls.h"
#include "worker/session.h"

static bool is_same_file(const char *own, const char *theirs)
{
	autofree char *path = xasprintf("/proc/%d/root%s", session.process.pid, theirs);
	struct stat one, other;
	return !stat(own, &one) && !stat(path, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}

/* Asked of glibc by name, since a sanitizer puts its own in front. */
static uint64_t find_dlopen(void)
{
	static const char *const homes[][2] = { { "libc.so.6", "libc-2." },
						{ "libdl.so.2", "libdl-2." } };
	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		void *library = dlopen(homes[i][0], RTLD_NOW | RTLD_NOLOAD);
		const char *function = library ? dlsym(library, "dlopen") : NULL;
		autofree char *path = NULL;
		uint64_t base;
		Dl_info own;
		if (function && dladdr(function, &own) &&
		    (proc_find_library(session.process.pid, homes[i][0], &base, &path) ||
		     proc_find_library(session.process.pid, homes[i][1], &base, &path)) &&
		    is_same_file(own.dli_fname, path))
			return base + (uint64_t)(function - (char *)own.dli_fbase);
	}
	return 0;
}

/* 0 while the target does not have the library. */
static uint64_t find_entry(void)
{
	uint64_t base;
	Elf64_Ehdr header;
	return proc_find_library(session.process.pid, AGENT_LIBRARY, &base, NULL) &&
			       process_read(&session.process, base, &header, sizeof header)
		       ? base + header.e_entry
		       : 0;
}

static struct error *load(const char *path)
{
	autofree char *copy = xstrdup(path);
	struct remote_call call = { find_dlopen(), { 0, RTLD_NOW }, .into_block = 1 };
	if (!call.function || !is_same_file(path, path))
		return error_new(ERR_NO_FAST_ROUTE,
				 "the program has another C library than cudalived, or cannot see "
				 "%s; run cudaliv where the program runs",
				 path);
	TRY(series_run(&(struct series){ copy, strlen(copy) + 1 }, call));
	return find_entry()
		       ? NULL
		       : error_new(ERR_NO_FAST_ROUTE,
				   "the program could not load %s; let its user read that", path);
}

struct error *inject_agent(const char *path, uint64_t *ret)
{
	struct agent_opening opening = { .fd = -1 };
	if (!find_entry())
		TRY(load(path));
	TRY(series_run(&(struct series){ &opening, sizeof opening },
		       (struct remote_call){ find_entry(), .into_block = 1 }));
	*ret = (uint64_t)opening.fd;
	return opening.fd >= 0 ? NULL
			       : decline("the agent is still busy, or the program can start no "
					 "thread; try again");
}
