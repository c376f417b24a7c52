/*
 * Where libcuda keeps the callback is learned at run time: a child of the worker subscribes in its
 * own copy of the library, which is the same build as the target's, and sees which variable
 * changes.
 */
#include "worker/subscriber.h"

#include <cuda.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/procfs.h"
#include "wire/channel.h"
#include "wire/tools_table.h"
#include "worker/calls.h"
#include "worker/libcuda.h"

enum { TIMEOUT_MS = 3000 };

#define MARK UINT64_C(0x5ea75ea75ea7)

__attribute__((no_sanitize_address)) static int find_mark(struct dl_phdr_info *library, size_t size,
							  void *offset)
{
	(void)size;
	if (library->dlpi_addr != (uintptr_t)libcuda_base())
		return 0;
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (uint64_t at = segment->p_vaddr + -segment->p_vaddr % sizeof at;
		     at + sizeof at <= segment->p_vaddr + segment->p_memsz; at += sizeof at)
			if (*(const volatile uint64_t *)(libcuda_base() + at) == MARK)
				*(uint64_t *)offset = at;
	}
	return 1;
}

/* Offsets in the library, or 0. */
struct tools_layout {
	uint64_t callback, unsubscribe;
	uint32_t subscription;
};

static void subscribe_and_search(struct tools_layout *ret)
{
	__typeof__(cuGetExportTable) *get_table = libcuda_symbol("cuGetExportTable");
	const struct tools_table *table = NULL;
	if (!get_table || get_table((const void **)&table, &(CUuuid){ TOOLS_TABLE_ID }) ||
	    table->size < sizeof *table || table->subscribe(&ret->subscription, (void *)MARK, NULL))
		return;
	dl_iterate_phdr(find_mark, &ret->callback);
	if (ret->callback && !table->unsubscribe(ret->subscription) &&
	    !*(const volatile uint64_t *)(libcuda_base() + ret->callback))
		ret->unsubscribe = (uintptr_t)table->unsubscribe - (uintptr_t)libcuda_base();
}

static struct tools_layout locate_callback(void)
{
	static struct tools_layout known;
	if (known.callback)
		return known;
	struct tools_layout *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return known;
	pid_t child = fork();
	if (!child) {
		subscribe_and_search(shared);
		_exit(0);
	}
	if (child > 0 && !child_wait(child, TIMEOUT_MS, NULL)) {
		kill(child, SIGKILL);
		child_abandon(child);
	}
	known = *shared;
	munmap(shared, sizeof *shared);
	return known;
}

static bool is_debugger(const char *library)
{
	return library && strstr(library, "/libcudadebugger.so");
}

uint64_t subscriber_address(const struct process *process)
{
	uint64_t offset = locate_callback().callback;
	return offset ? process->libcuda + offset : 0;
}

static char *find_owner(const struct process *process)
{
	uint64_t address = subscriber_address(process), callback;
	if (!address || !process_read(process, address, &callback, sizeof callback) || !callback)
		return NULL;
	/* Reading the mappings anew is slow, but a refusal must not rest on old ones. */
	autofree char *earlier = maps_code_at(process->maps, callback);
	return is_debugger(earlier) ? TAKE(earlier) : proc_code_at(process->pid, callback);
}

static bool is_agent(const char *library)
{
	return library && strstr(library, AGENT_COPY) && locate_callback().unsubscribe;
}

char *subscriber_find(const struct process *process)
{
	autofree char *library = find_owner(process);
	return is_debugger(library) || is_agent(library) ? NULL : TAKE(library);
}

struct error *subscriber_evict(const struct process *process)
{
	autofree char *library = find_owner(process);
	struct tools_layout layout = locate_callback();
	return is_agent(library)
		       ? series_run(&(struct series){ 0 },
				    (struct remote_call){ process->libcuda + layout.unsubscribe,
							  { layout.subscription } })
		       : NULL;
}
