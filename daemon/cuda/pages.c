#include "cuda/pages.h"

CUresult pages_reserve(CUdeviceptr *address, size_t size)
{
	CUdeviceptr reserved;
	CUDA_CHECK(cuda.cuMemAddressReserve(&reserved, size, 0, *address, 0));
	if (*address && reserved != *address) {
		cuda.cuMemAddressFree(reserved, size);
		return CUDA_ERROR_ALREADY_MAPPED;
	}
	*address = reserved;
	return CUDA_SUCCESS;
}

CUresult pages_back(CUdeviceptr address, size_t size)
{
	CUmemAllocationProp kind = { CU_MEM_ALLOCATION_TYPE_PINNED,
				     .location.type = CU_MEM_LOCATION_TYPE_DEVICE };
	CUmemGenericAllocationHandle memory;
	CUDA_CHECK(cuda.cuCtxGetDevice(&kind.location.id));
	CUDA_CHECK(cuda.cuMemCreate(&memory, size, &kind, 0));
	CUresult result = cuda.cuMemMap(address, size, 0, memory, 0);
	cuda.cuMemRelease(memory);
	CUDA_CHECK(result);
	CUmemAccessDesc access = { kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	if ((result = cuda.cuMemSetAccess(address, size, &access, 1)))
		cuda.cuMemUnmap(address, size);
	return result;
}

CUresult pages_map(CUdeviceptr *address, size_t size)
{
	CUdeviceptr reserved = 0;
	CUDA_CHECK(pages_reserve(&reserved, size));
	CUresult result = pages_back(reserved, size);
	if (result)
		cuda.cuMemAddressFree(reserved, size);
	else
		*address = reserved;
	return result;
}

void pages_unmap(CUdeviceptr address, size_t size)
{
	cuda.cuMemUnmap(address, size);
	cuda.cuMemAddressFree(address, size);
}
