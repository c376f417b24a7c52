#include "worker/exit_handlers.h"

#include <dlfcn.h>
#include <libgen.h>
#include <unistd.h>

#include "base/procfs.h"
#include "worker/borrow.h"
#include "worker/loaded.h"

enum { BLOCK_ENTRIES = 32, MOST_BLOCKS = 1 << 16, LOAD_TIMEOUT_MS = 5000 };
enum { FLAVOR_FREE = 0, FLAVOR_CXA = 4 };

struct block {
	uint64_t next, count;
	struct entry {
		uint64_t flavor, function, argument;
		uint64_t owner; /* an address in the data of the library that registered it */
	} entries[BLOCK_ENTRIES];
};

static const char library[] = "libcudadebugger.so";
static const uint8_t return_zero[] = { 0x31, 0xc0, 0xc3 };
static bool prevented;

static bool lies_in(const struct data_segment *data, uint64_t address)
{
	return address >= data->start && address < data->end;
}

/* Points the library's import of __cxa_atexit at code that only reports success. */
static void divert(const struct process *process, uint64_t protected)
{
	struct data_segment data = loaded_data(process, library);
	if (!lies_in(&data, protected))
		return;
	uint64_t slot = loaded_import_slot(process, library, "__cxa_atexit");
	uint64_t nothing = loaded_libc_code(process, return_zero, sizeof return_zero);
	if (lies_in(&data, slot) && nothing)
		process_write(process, slot, &nothing, sizeof nothing);
}

/* Returns the address to which `importer`'s import of `name` is bound, or 0. */
static uint64_t find_import(const struct process *process, const char *importer, const char *name)
{
	uint64_t function, slot = loaded_import_slot(process, importer, name);
	return slot && process_read(process, slot, &function, sizeof function) ? function : 0;
}

/*
 * Loads the debugger library into the target. The worker's own copy gives the file's name, which
 * holds the driver's version.
 */
static struct error *load(const struct process *process)
{
	autofree char *own = NULL, *libcuda = NULL;
	uint64_t opener = find_import(process, "libcuda.so", "dlopen");
	if (!opener || !proc_find_library(getpid(), library, NULL, &own) ||
	    !loaded_find(process, "libcuda.so", NULL, &libcuda))
		return NULL;
	autofree char *path = xasprintf("%s/%s", dirname(libcuda), basename(own));
	struct remote_call call = { opener,	     { 0, RTLD_NOW },
				    .block = path,   .block_size = strlen(path) + 1,
				    .into_block = 1, .on_protect = divert };
	return borrow_call(process, &call, LOAD_TIMEOUT_MS, NULL, &(pid_t){ 0 });
}

struct error *exit_handlers_prevent(const struct process *process)
{
	static bool tried;
	uint8_t code[sizeof return_zero];
	if (tried)
		return NULL;
	if (!loaded_find(process, library, NULL, NULL))
		TRY(load(process));
	tried = true;
	prevented = process_read(process, find_import(process, library, "__cxa_atexit"), code,
				 sizeof code) &&
		    !memcmp(code, return_zero, sizeof code);
	return NULL;
}

static bool read_block(const struct process *process, uint64_t address, struct block *block)
{
	if (address % sizeof address || !process_read(process, address, block, sizeof *block) ||
	    block->count > BLOCK_ENTRIES)
		return false;
	for (size_t i = 0; i < block->count; i++)
		if (block->entries[i].flavor > FLAVOR_CXA)
			return false;
	return true;
}

/*
 * Lists the addresses of the owner's entries. Lists none unless `address` starts a valid handler
 * list.
 */
static size_t list_entries(const struct process *process, uint64_t address,
			   const struct data_segment *libc, const struct data_segment *owner,
			   uint64_t **ret)
{
	struct block block;
	size_t count = 0;
	uint64_t passed = 0;
	for (size_t seen = 0; seen < MOST_BLOCKS && read_block(process, address, &block); seen++) {
		for (size_t i = 0; i < block.count; i++)
			if (block.entries[i].flavor == FLAVOR_CXA &&
			    lies_in(owner, block.entries[i].owner))
				*APPEND(*ret, count) = address + offsetof(struct block, entries) +
						       i * sizeof(struct entry);
		if (!block.next)
			return lies_in(libc, address) ? count : 0;
		/* Other lists in libc are circular. Brent's method finds that out. */
		if ((seen & (seen - 1)) == 0)
			passed = address;
		if (block.next == passed)
			return 0;
		address = block.next;
	}
	return 0;
}

/* True if the variable points to a list with entries of the owner's. */
static bool cancel_from(const struct process *process, uint64_t variable,
			const struct data_segment *libc, const struct data_segment *owner)
{
	autofree uint64_t *entries = NULL;
	uint64_t first;
	size_t count = process_read(process, variable, &first, sizeof first) && first
			       ? list_entries(process, first, libc, owner, &entries)
			       : 0;
	for (size_t i = 0; i < count; i++)
		process_write(process, entries[i], &(uint64_t){ FLAVOR_FREE }, sizeof(uint64_t));
	return count;
}

/*
 * glibc has no call that cancels a handler, so its entry is marked free, as after a dlclose(). The
 * list has no symbol. It is known by its shape: a pointer in libc's data leads to a chain of valid
 * blocks, the last of which lies in libc too, and only entries that name the library are touched.
 */
void exit_handlers_cancel(const struct process *process)
{
	static struct data_segment libc;
	static uint64_t head;
	if (prevented)
		return;
	struct data_segment owner = loaded_data(process, library);
	if (!libc.start)
		libc = loaded_data(process, "libc.so");
	if (!libc.start)
		libc = loaded_data(process, "libc-2.");
	if (head)
		cancel_from(process, head, &libc, &owner);
	for (uint64_t at = libc.start & -sizeof at;
	     owner.start && !head && at < libc.initialised_end; at += sizeof at)
		if (cancel_from(process, at, &libc, &owner))
			head = at;
}
