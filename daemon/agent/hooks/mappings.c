#include "agent/hooks/mappings.h"

#include "cuda/calls.h"

enum { REACHES_IN_A_WHOLE = 8 };

bool mapping_at(uint64_t address, struct gpu_mapping *ret)
{
	CUpointer_attribute wanted[] = { CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
					 CU_POINTER_ATTRIBUTE_RANGE_SIZE,
					 CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
					 CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
					 CU_POINTER_ATTRIBUTE_MAPPED,
					 CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	uint64_t start = 0, size = 0, base = 0, mapped_size = 0, is_mapped = 0, type = 0, gpu = 0;
	void *values[] = { &start, &size, &base, &mapped_size, &is_mapped, &type, &gpu };
	if (cuda.cuPointerGetAttributes(ARRAY_SIZE(wanted), wanted, values, address) ||
	    !is_mapped || address - start >= size)
		return false;
	struct span range = { start, start + size };
	*ret = (struct gpu_mapping){ range, range, type == CU_MEMORYTYPE_DEVICE ? (int)gpu : -1 };
	if (address - base < mapped_size)
		ret->piece = (struct span){ MAX(start, base), MIN(range.end, base + mapped_size) };
	return true;
}

bool mapping_is_barred(uint64_t address)
{
	unsigned long long flags = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;
	return !cuda.cuPointerGetAttribute(&flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address) &&
	       !flags;
}

static bool goes_on_at(const struct gpu_mapping *mapping, uint64_t address, struct gpu_mapping *ret)
{
	return mapping_at(address, ret) && ret->device == mapping->device &&
	       !mapping_is_barred(address);
}

static struct span walk(const struct gpu_mapping *mapping, uint64_t address, uint64_t most)
{
	struct span extent = mapping->piece;
	struct gpu_mapping next;
	while (extent.end < mapping->range.end && extent.end - address <= most &&
	       goes_on_at(mapping, extent.end, &next))
		extent.end = next.piece.end;
	while (extent.start > mapping->range.start && address - extent.start <= most &&
	       goes_on_at(mapping, extent.start - 1, &next))
		extent.start = next.piece.start;
	return extent;
}

struct span mapping_extent(const struct gpu_mapping *mapping, uint64_t address,
			   const struct capture_order *order, bool *is_cut)
{
	uint64_t reach = order->reach, page = address - address % CAPTURE_PAGE;
	bool is_one_buffer = address == mapping->range.start &&
			     mapping->range.end - address <= order->most_bytes;
	uint64_t whole = is_one_buffer ? order->most_bytes : REACHES_IN_A_WHOLE * reach;
	struct span extent = walk(mapping, address, whole);
	if (extent.end - extent.start <= whole)
		return extent;
	*is_cut = true;
	return (struct span){ MAX(extent.start, page - MIN(page, reach / REACHES_IN_A_WHOLE)),
			      MIN(extent.end, page + CAPTURE_PAGE + reach) };
}
