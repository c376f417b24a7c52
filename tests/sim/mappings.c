/*
 * The driver API's virtual memory calls. Reserving an address is what takes the memory. At an
 * address that the caller has asked for, the host's memory stands in for the GPU's.
 */
#include <sys/mman.h>

#include "contexts.h"
#include "stubs.h"

enum { GRANULARITY = 1 << 16 };

static atomic_bool accessible[MOST_REGIONS];
static _Thread_local bool is_placed; /* the last reservation */
static _Thread_local bool for_host;  /* the last handle that was created */

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
				       CUmemAllocationGranularity_flags option)
{
	if (option || prop->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
	    (prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE &&
	     prop->location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA))
		return CUDA_ERROR_INVALID_VALUE;
	*granularity = GRANULARITY;
	return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *prop, unsigned long long flags)
{
	if (step_fails("cuMemCreate") || size % GRANULARITY || flags ||
	    (uint32_t)prop->location.id >= machine->device_count)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*handle = size;
	for_host = prop->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
			     unsigned long long flags)
{
	if (step_fails("cuMemAddressReserve") || alignment || flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (!for_host && !addr)
		return cuMemAlloc(ptr, size);
	is_placed = addr;
	*ptr = (uintptr_t)mmap((void *)(uintptr_t)addr, size, PROT_NONE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
	return ptr && size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
		  unsigned long long flags)
{
	return offset || flags || handle != size ||
			       (!for_host && !is_placed && !machine_region(ptr, size))
		       ? CUDA_ERROR_INVALID_VALUE
		       : CUDA_SUCCESS;
}

/* It waits for no work. */
static CUresult do_cuMemUnmap(CUdeviceptr ptr, size_t size)
{
	return machine_region(ptr, size) ? cuMemFree(ptr) : CUDA_ERROR_INVALID_VALUE;
}
STUB(cuMemUnmap);

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
	struct region *region = machine_region(ptr, size);
	if (step_fails("cuMemSetAccess") || count != (region || is_placed ? 1 : 2))
		return CUDA_ERROR_INVALID_VALUE;
	if (!region) {
		mprotect((void *)(uintptr_t)ptr, size, PROT_READ | PROT_WRITE);
		gpu_share_host_memory((void *)(uintptr_t)ptr, size);
		return CUDA_SUCCESS;
	}
	region->barred = ~(UINT32_C(1) << desc->location.id);
	accessible[region - machine->regions] = desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr)
{
	const struct region *region = machine_region(ptr, 1);
	if (location->type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	*flags = (region ? accessible[region - machine->regions] : machine_reaches_host(ptr, 1))
			 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
			 : 0;
	return CUDA_SUCCESS;
}
