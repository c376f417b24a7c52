#include "worker/locate.h"

#include <cuda.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "worker/libcuda.h"

enum { TIMEOUT_MS = 3000 };

/* The library's variables, as they were at the last look. */
struct variables {
	const volatile uint32_t *now;
	uint32_t *earlier;
	size_t count;
};

static int find_variables(struct dl_phdr_info *library, size_t size, void *context)
{
	struct variables *variables = context;
	(void)size;
	for (size_t i = 0;
	     library->dlpi_addr == (uintptr_t)libcuda_base() && i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
		    segment->p_memsz / sizeof(uint32_t) > variables->count) {
			variables->now = (const uint32_t *)(libcuda_base() + segment->p_vaddr);
			variables->count = segment->p_memsz / sizeof(uint32_t);
		}
	}
	return 0;
}

/* The offset of the one word that has turned from 0 into this value since the last look, or 0. */
__attribute__((no_sanitize_address)) static uint64_t look(struct variables *variables,
							  uint32_t value)
{
	uint64_t offset = 0, matches = 0;
	for (size_t i = 0; i < variables->count; i++) {
		if (!variables->earlier[i] && variables->now[i] == value && !matches++)
			offset = (uint64_t)((const char *)(variables->now + i) - libcuda_base());
		variables->earlier[i] = variables->now[i];
	}
	return matches == 1 ? offset : 0;
}

static void search(uint64_t offsets[1 + TOOLS_EVENT_COUNT])
{
	const uint32_t mark = 0x5ea75ea7;
	__typeof__(cuGetExportTable) *get_table = libcuda_symbol("cuGetExportTable");
	const struct tools_table *table = NULL;
	struct variables variables = { 0 };
	uint32_t subscription;
	dl_iterate_phdr(find_variables, &variables);
	autofree uint32_t *earlier = variables.earlier = xcalloc(variables.count, sizeof *earlier);
	look(&variables, 0);
	if (!get_table || get_table((const void **)&table, &(CUuuid){ TOOLS_TABLE_ID }) ||
	    table->size < sizeof *table ||
	    table->subscribe(&subscription, (tools_callback *)(uintptr_t)mark, NULL))
		return;
	offsets[0] = look(&variables, mark);
	for (int i = 0; i < TOOLS_EVENT_COUNT; i++)
		if (!table->enable(true, subscription, TOOLS_RESOURCES, TOOLS_UNLOADING + i))
			offsets[1 + i] = look(&variables, 1);
}

bool locate_seat(uint64_t base, struct tools_seat *ret)
{
	const size_t size = (1 + TOOLS_EVENT_COUNT) * sizeof(uint64_t);
	uint64_t *offsets =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (offsets == MAP_FAILED)
		return false;
	pid_t child = fork();
	if (!child) {
		search(offsets);
		_exit(0);
	}
	if (child > 0 && !child_wait(child, TIMEOUT_MS, NULL)) {
		kill(child, SIGKILL);
		child_abandon(child);
	}
	bool found = offsets[0] && offsets[0] % sizeof(void *) == 0 && offsets[1] && offsets[2];
	*ret = (struct tools_seat){ (void *)(base + offsets[0]),
				    { (void *)(base + offsets[1]), (void *)(base + offsets[2]) } };
	munmap(offsets, size);
	return found;
}
