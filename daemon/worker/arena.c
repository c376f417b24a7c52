/*
 * The memory comes from the virtual memory calls. Unlike cuMemAlloc they need no context, serve
 * every context of the device, and are allowed during a stream capture. It is never unmapped, since
 * that may wait for the program's kernels.
 */
#include "worker/arena.h"

#include <cuda.h>
#include <sys/random.h>

#include "worker/borrow.h"
#include "worker/libcuda.h"
#include "worker/session.h"

enum { CALL_TIMEOUT_MS = 5000 };

/* What the calls read and write. One that fails leaves its result 0. */
struct block {
	CUmemAllocationProp properties;
	CUmemAccessDesc access;
	size_t granularity;
	CUdeviceptr address;
	CUmemGenericAllocationHandle handle;
	unsigned long long rights;
	int device_count, bus, slot;
};

#define AT(member) offsetof(struct block, member)
#define CALL(block, name, pointers, ...)                                                           \
	call(name, (struct remote_call){ 0, { __VA_ARGS__ }, block, sizeof *(block), pointers })

static void nothing(void)
{
}

static struct error *call(const char *name, struct remote_call remote)
{
	CLEANUP(borrow_return) struct loan loan = { 0 };
	remote.function = process_symbol(&session.process, name);
	return borrow_call(&session.process, &remote, CALL_TIMEOUT_MS, nothing, &loan);
}

/* The program's number for a GPU differs from the debugger's under CUDA_VISIBLE_DEVICES. */
static struct error *find_ordinal(uint32_t device, struct block *block, int *ret)
{
	const struct pci_place *place = &session.status->pci[device % WIRE_MAX_DEVICES];
	TRY(CALL(block, "cuDeviceGetCount", 1, AT(device_count)));
	for (*ret = 0; *ret < block->device_count; ++*ret) {
		TRY(CALL(block, "cuDeviceGetAttribute", 1, AT(bus), CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
			 (uint64_t)*ret));
		TRY(CALL(block, "cuDeviceGetAttribute", 1, AT(slot),
			 CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, (uint64_t)*ret));
		if (block->device_count == 1 ||
		    ((uint32_t)block->bus == place->bus && (uint32_t)block->slot == place->device))
			return NULL;
	}
	return error_new(ERR_DRIVER, "the program does not list GPU %u; please report this",
			 device);
}

static struct error *map(struct block *block, uint64_t size)
{
	TRY(CALL(block, "cuMemCreate", 1 | 1 << 2, AT(handle), size, AT(properties)));
	if (!block->handle)
		return NULL;
	TRY(CALL(block, "cuMemAddressReserve", 1, AT(address), size));
	if (block->address) {
		TRY(CALL(block, "cuMemMap", 0, block->address, size, 0, block->handle));
		TRY(CALL(block, "cuMemSetAccess", 1 << 2, block->address, size, AT(access), 1));
		TRY(CALL(block, "cuMemGetAccess", 1 | 1 << 1, AT(rights), AT(access.location),
			 block->address));
	}
	/* A mapping keeps the memory. Without one, this frees it. */
	return CALL(block, "cuMemRelease", 0, block->handle);
}

static struct error *allocate(struct arena *arena)
{
	struct block block = { .properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					       .location.type = CU_MEM_LOCATION_TYPE_DEVICE },
			       .access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	TRY(find_ordinal(arena->device, &block, &block.access.location.id));
	block.properties.location.id = block.access.location.id;
	block.access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
	TRY(CALL(&block, "cuMemGetAllocationGranularity", 1 | 1 << 1, AT(granularity),
		 AT(properties), CU_MEM_ALLOC_GRANULARITY_MINIMUM));
	if (block.granularity) {
		arena->size += -arena->size % block.granularity;
		TRY(map(&block, arena->size));
	}
	arena->address = block.address;
	if (block.rights == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
		return NULL;
	return error_new(ERR_LIMIT, "the program's GPU has no memory to give for the inserted "
				    "lines; free some, or replace lines instead");
}

static struct error *store(uint64_t address, const void *bytes, uint64_t size)
{
	autofree uint8_t *seen = xrealloc(NULL, size);
	TRY(api_error(session.api->writeGlobalMemory(address, bytes, (uint32_t)size),
		      "writeGlobalMemory"));
	TRY(api_error(session.api->readGlobalMemory(address, seen, (uint32_t)size),
		      "readGlobalMemory"));
	return memcmp(seen, bytes, size) == 0
		       ? NULL
		       : error_new(ERR_DRIVER, "the inserted lines did not read back as written; "
					       "run cudaliv doctor --self-test");
}

struct error *arena_allocate(struct arena *arena)
{
	/* These calls can wait on the program, and the thread that they borrow is the one that
	 * detaches. */
	TRY(session_release());
	TRY(allocate(arena));
	if (getrandom(&arena->token, sizeof arena->token, 0) != sizeof arena->token)
		return error_new(ERR_INTERNAL, "there are no random numbers; please report this");
	TRY(session_acquire());
	TRY(session_suspend());
	return store(arena->address, &arena->token, sizeof arena->token);
}

bool arena_is_ours(const struct arena *arena)
{
	uint64_t token;
	return !session.api->readGlobalMemory(arena->address, &token, sizeof token) &&
	       token == arena->token;
}

struct error *arena_put(const struct arena_write *write)
{
	if (!arena_is_ours(&write->arena))
		return error_new(ERR_MISMATCH,
				 "the memory for the inserted lines has just gone; try again");
	return store(write->address, write->bytes, write->size);
}
