#include "trial/pointers.h"

/* No two allocations start within this many bytes of each other. */
enum { ALIGNMENT = 256 };

static size_t sort_out(uint64_t *addresses, size_t count)
{
	size_t kept = 0;
	qsort(addresses, count, sizeof *addresses, compare_uint64);
	for (size_t i = 0; i < count; i++)
		if (!kept || addresses[kept - 1] / ALIGNMENT != addresses[i] / ALIGNMENT)
			addresses[kept++] = addresses[i];
	return kept;
}

/* Data that only looks like addresses can fill the list. The search then ends there. */
size_t pointers_leaving(const struct capture *capture, size_t most, uint64_t **ret)
{
	const uint64_t *words = (const void *)capture->before.data;
	uint64_t *found = *ret = xcalloc(most, sizeof *found);
	size_t count = 0;
	for (uint64_t i = 0; i < capture->size / sizeof *words; i++) {
		if (!may_be_address(words[i]) || capture_region(capture, words[i]))
			continue;
		found[count++] = words[i];
		if (count == most && (count = sort_out(found, count)) > most / 2)
			break;
	}
	return sort_out(found, count);
}
