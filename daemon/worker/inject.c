#include "worker/inject.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include "base/procfs.h"
#include "driver/channel.h"
#include "worker/calls.h"
#include "worker/locate.h"
#include "worker/session.h"

static uint64_t entry;	       /* of the library in the target */
static struct tools_seat seat; /* known once this worker has opened a channel */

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

static bool find_entry(void)
{
	uint64_t base;
	Elf64_Ehdr header;
	if (proc_find_library(session.process.pid, AGENT_LIBRARY, &base, NULL) &&
	    process_read(&session.process, base, &header, sizeof header))
		entry = base + header.e_entry;
	return entry;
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

static struct error *pay(struct agent_visit *visit)
{
	return series_run(&(struct series){ visit, sizeof *visit },
			  (struct remote_call){ entry, .into_block = 1 });
}

struct error *inject_agent(const char *path, uint64_t *ret)
{
	struct agent_visit visit = { VISIT_OPEN, -1 };
	if (!locate_seat(session.process.libcuda, &visit.seat))
		return decline(
			"this driver has no known way to tell the agent of unloaded modules");
	if (!find_entry())
		TRY(load(path));
	TRY(pay(&visit));
	seat = visit.seat;
	*ret = (uint64_t)visit.fd;
	return visit.fd >= 0 ? NULL
			     : decline("the agent is still busy, or the program can start no "
				       "thread; try again");
}

bool inject_has_agent(void)
{
	return seat.callback;
}

struct error *inject_make_way(void)
{
	static bool searched;
	if (!searched)
		find_entry();
	searched = true;
	return entry ? pay(&(struct agent_visit){ VISIT_LEAVE_SEAT }) : NULL;
}

void inject_hand_over(void)
{
	if (!inject_has_agent())
		return;
	borrow_await_rest(&session.process);
	free(pay(&(struct agent_visit){ VISIT_TAKE_SEAT, .seat = seat }));
}
