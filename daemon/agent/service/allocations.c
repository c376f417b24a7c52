#include "agent/service/allocations.h"

#include "agent/hooks/mappings.h"
#include "agent/service/context.h"

/* Small allocations share a BLOCK of addresses, and large allocations start at a BLOCK boundary. */
enum { SMALLEST = 256, BLOCK = 2 << 20 };
#define FARTHEST (UINT64_C(256) << 30)

struct search {
	const struct span *ignored;
	size_t ignored_count;
};

/* Reserved addresses count only as far as they are mapped. */
static bool look_at(const struct search *search, uint64_t address, struct span *ret)
{
	struct gpu_mapping mapping;
	if (!mapping_at(address, &mapping) || context_owns(mapping.range.start))
		return false;
	for (size_t i = 0; i < search->ignored_count; i++)
		if (address >= search->ignored[i].start && address < search->ignored[i].end)
			return false;
	*ret = mapping.piece;
	return true;
}

static bool find_above(const struct search *search, uint64_t address, struct span *ret)
{
	for (uint64_t at = address - address % SMALLEST; at - address + SMALLEST < FARTHEST;
	     at += at < address + BLOCK ? SMALLEST : BLOCK - at % BLOCK)
		if (look_at(search, at, ret))
			return true;
	return false;
}

/* Finds the last allocation in the block that starts at or below `last`. */
static bool find_in_block(const struct search *search, uint64_t last, struct span *ret)
{
	for (uint64_t left = last % BLOCK / SMALLEST + 1; left--;)
		if (look_at(search, last - last % BLOCK + left * SMALLEST, ret))
			return true;
	return false;
}

static bool find_below(const struct search *search, uint64_t address, struct span *ret)
{
	if (find_in_block(search, address, ret))
		return true;
	for (uint64_t at = address - address % BLOCK; at && address - at < FARTHEST;)
		if (at -= BLOCK, address - at < 2 * BLOCK || look_at(search, at, ret))
			if (find_in_block(search, at + BLOCK - 1, ret))
				return true;
	return false;
}

void allocations_find_nearest(const struct job *job, uint64_t *ret)
{
	struct span *spans = (void *)job->channel->bytes, above, below;
	struct search search = { spans, MIN(job->request.length, CHANNEL_CAPACITY(*spans)) };
	uint64_t address = job->request.address;
	bool has_above = find_above(&search, address, &above),
	     has_below = find_below(&search, address, &below);
	*ret = has_above || has_below;
	if (has_below &&
	    (!has_above || address < below.end || address - below.end <= above.start - address))
		*spans = below;
	else if (has_above)
		*spans = above;
}
