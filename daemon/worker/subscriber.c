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
#include "wire/tools_table.h"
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

static void subscribe_and_search(uint64_t *offset)
{
	__typeof__(cuGetExportTable) *get_table = libcuda_symbol("cuGetExportTable");
	const struct tools_table *table = NULL;
	uint32_t subscription;
	if (get_table && !get_table((const void **)&table, &(CUuuid){ TOOLS_TABLE_ID }) &&
	    table->size >= sizeof *table && !table->subscribe(&subscription, (void *)MARK, NULL))
		dl_iterate_phdr(find_mark, offset);
}

/* The variable's offset in the library, or 0. */
static uint64_t locate_callback(void)
{
	uint64_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return 0;
	pid_t child = fork();
	if (!child) {
		subscribe_and_search(shared);
		_exit(0);
	}
	if (child > 0 && !child_wait(child, TIMEOUT_MS, NULL)) {
		kill(child, SIGKILL);
		child_abandon(child);
	}
	uint64_t offset = *shared;
	munmap(shared, sizeof *shared);
	return offset;
}

static bool is_debugger(const char *library)
{
	return library && strstr(library, "/libcudadebugger.so");
}

uint64_t subscriber_address(const struct process *process)
{
	uint64_t offset = locate_callback();
	return offset ? process->libcuda + offset : 0;
}

char *subscriber_find(const struct process *process)
{
	uint64_t address = subscriber_address(process), callback;
	if (!address || !process_read(process, address, &callback, sizeof callback) || !callback)
		return NULL;
	/* Reading the mappings anew is slow, but a refusal must not rest on old ones. */
	autofree char *earlier = maps_code_at(process->maps, callback);
	if (is_debugger(earlier))
		return NULL;
	char *library = proc_code_at(process->pid, callback);
	if (is_debugger(library))
		free(TAKE(library));
	return library;
}
