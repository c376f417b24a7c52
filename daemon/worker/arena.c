/*
 * The memory comes from the virtual memory calls. Unlike cuMemAlloc they need no context, serve
 * every context of the device, and are allowed during a stream capture. The memory is never
 * unmapped, since unmapping may wait for the program's kernels.
 */
#include "worker/arena.h"

#include <cuda.h>

#include "base/random.h"
#include "worker/calls.h"
#include "worker/hold.h"
#include "worker/libcuda.h"
#include "worker/session.h"

/* The arguments and results of the calls in the target. A call that fails leaves its result 0. */
struct block {
	CUmemAllocationProp properties;
	CUmemAccessDesc access[2]; /* access by the GPU, and by the host for a host arena */
	size_t granularity;
	CUdeviceptr address;
	CUmemGenericAllocationHandle handle;
	unsigned long long rights;
};

#define AT(member) offsetof(struct block, member)

static struct error *map(struct series *series, uint64_t size)
{
	const struct block *block = series->block;
	TRY(CALL(series, "cuMemCreate", 1 | 1 << 2, AT(handle), size, AT(properties)));
	if (!block->handle)
		return NULL;
	TRY(CALL(series, "cuMemAddressReserve", 1, AT(address), size));
	if (block->address) {
		TRY(CALL(series, "cuMemMap", 0, block->address, size, 0, block->handle));
		TRY(CALL(series, "cuMemSetAccess", 1 << 2, block->address, size, AT(access),
			 block->access[1].flags ? 2 : 1));
		TRY(CALL(series, "cuMemGetAccess", 1 | 1 << 1, AT(rights), AT(access[0].location),
			 block->address));
	}
	/* A mapping keeps the memory. Without one, this frees it. */
	return CALL(series, "cuMemRelease", 0, block->handle);
}

static struct error *allocate(struct arena *arena)
{
	struct block block = { .properties.type = CU_MEM_ALLOCATION_TYPE_PINNED };
	struct series series = { &block, sizeof block };
	block.access[0] = (CUmemAccessDesc){ { CU_MEM_LOCATION_TYPE_DEVICE },
					     CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	if (arena->host)
		block.access[1] = (CUmemAccessDesc){ { CU_MEM_LOCATION_TYPE_HOST_NUMA },
						     CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	block.access[0].location.id = (int)arena->device;
	block.properties.location = block.access[arena->host].location;
	TRY(CALL(&series, "cuMemGetAllocationGranularity", 1 | 1 << 1, AT(granularity),
		 AT(properties), CU_MEM_ALLOC_GRANULARITY_MINIMUM));
	if (block.granularity) {
		arena->size += -arena->size % block.granularity;
		TRY(map(&series, arena->size));
	}
	arena->address = block.address;
	if (block.rights == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
		return NULL;
	if (arena->host)
		return error_new(ERR_LIMIT, "the program could not pin host memory for a probe's "
					    "records; free some on NUMA node 0, or use --count");
	return error_new(ERR_LIMIT, "the program's GPU has no memory to give for the new code; "
				    "free some, and try again");
}

struct error *arena_get(uint64_t address, void *bytes, uint64_t size)
{
	return api_error(session.api->readGlobalMemory(address, bytes, (uint32_t)size),
			 "readGlobalMemory");
}

static struct error *store(uint64_t address, const void *bytes, uint64_t size)
{
	autofree uint8_t *seen = xrealloc(NULL, size);
	TRY(api_error(session.api->writeGlobalMemory(address, bytes, (uint32_t)size),
		      "writeGlobalMemory"));
	TRY(arena_get(address, seen, size));
	return memcmp(seen, bytes, size) == 0
		       ? NULL
		       : error_new(ERR_DRIVER, "the new code did not read back as written; "
					       "run cudaliv doctor --self-test");
}

struct error *arena_allocate(struct arena *arena)
{
	/*
	 * The allocation's calls can wait on the program, and they borrow the thread that a detach
	 * needs.
	 */
	TRY(session_release());
	TRY(allocate(arena));
	TRY(random_fill(&arena->token, sizeof arena->token));
	if (!arena->host ||
	    process_write(&session.process, arena->address, &arena->token, sizeof arena->token))
		return NULL;
	return error_new(ERR_DRIVER, "this driver does not let cudalive reach the program's "
				     "pinned memory, where a probe's records go; use --count");
}

bool arena_is_ours(const struct arena *arena)
{
	uint64_t token;
	bool read = arena->host
			    ? process_read(&session.process, arena->address, &token, sizeof token)
			    : !session.api->readGlobalMemory(arena->address, &token, sizeof token);
	return read && token == arena->token;
}

struct error *arena_exchange(const struct arena *arena, const struct access *access, void *bytes)
{
	const struct process *process = &session.process;
	if (arena->host && arena_is_ours(arena) &&
	    (access->write ? process_write(process, access->address, bytes, access->size)
			   : process_read(process, access->address, bytes, access->size)))
		return NULL;
	return error_new(ERR_MISMATCH,
			 "the memory for a probe's records has gone; revert the probe");
}

struct error *arena_put(const struct arena_write *write)
{
	return arena_is_ours(&write->arena) ? store(write->address, write->bytes, write->size)
					    : arena_gone_error();
}
