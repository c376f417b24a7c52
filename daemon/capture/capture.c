#include "capture/capture.h"

#include <sys/mman.h>

void captured_kernel_free(struct captured_kernel *kernel)
{
	free(kernel->name);
	bytes_free(&kernel->image);
	bytes_free(&kernel->arguments);
	*kernel = (struct captured_kernel){ 0 };
}

void capture_free(struct capture *capture)
{
	captured_kernel_free(&capture->kernel);
	captured_kernel_free(&capture->replacement);
	for (size_t i = 0; i < capture->variable_count; i++)
		free(capture->variables[i].name);
	free(capture->variables);
	free(capture->regions);
	free(capture->areas);
	memory_free(&capture->before);
	memory_free(&capture->after);
	*capture = (struct capture){ 0 };
}

struct error *memory_make(uint64_t size, struct bytes *ret)
{
	void *data =
		mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return error_new(
			ERR_LIMIT,
			"the host has no %.0f MiB of memory to spare for the capture; free "
			"some, or pick a smaller launch with --if",
			in_mib(size));
	madvise(data, size, MADV_HUGEPAGE);
	madvise(data, size, MADV_DONTDUMP);
	*ret = (struct bytes){ data, size };
	return NULL;
}

struct error *memory_copy(const struct bytes *memory, struct bytes *ret)
{
	TRY(memory_make(memory->size, ret));
	memcpy(ret->data, memory->data, memory->size);
	return NULL;
}

void memory_free(struct bytes *memory)
{
	if (memory->data)
		munmap(memory->data, memory->size + 1);
	*memory = (struct bytes){ 0 };
}

struct error *capture_check_replayable(const char *name)
{
	if (!strstr(name, "nccl") && !strstr(name, "nvshmem") && !strstr(name, "multimem"))
		return NULL;
	return error_new(ERR_UNSAFE,
			 "it is a communication kernel, which waits for its peers and is "
			 "never replayed");
}

static int compare_region(const void *address, const void *region)
{
	const struct span *span = region;
	return (*(const uint64_t *)address >= span->end) -
	       (*(const uint64_t *)address < span->start);
}

const struct span *capture_region(const struct capture *capture, uint64_t address)
{
	return capture->region_count ? bsearch(&address, capture->regions, capture->region_count,
					       sizeof *capture->regions, compare_region)
				     : NULL;
}

static int compare_area(const void *address, const void *item)
{
	const struct area *area = item;
	return compare_region(address, &(struct span){ area->address, area->address + area->size });
}

uint64_t capture_offset(const struct capture *capture, uint64_t address)
{
	const struct area *area = bsearch(&address, capture->areas, capture->area_count,
					  sizeof *capture->areas, compare_area);
	return area->offset + address - area->address;
}

uint64_t capture_bytes(const struct capture *capture)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < capture->region_count; i++)
		bytes += capture->regions[i].end - capture->regions[i].start;
	return bytes;
}

static struct error *damaged(const char *what)
{
	return error_new(ERR_BAD_FORMAT, "%s", what);
}

static void add_pages(struct capture *capture, struct span region)
{
	uint64_t start = region.start - region.start % CAPTURE_PAGE,
		 end = region.end + -region.end % CAPTURE_PAGE;
	struct area *area = capture->area_count ? &capture->areas[capture->area_count - 1] : NULL;
	if (!area || area->address + area->size < start) {
		area = APPEND(capture->areas, capture->area_count);
		*area = (struct area){ start, 0, capture->size };
	}
	area->size = end - area->address;
	capture->size = area->offset + area->size;
}

struct error *capture_lay_out(struct capture *capture)
{
	for (size_t i = 0; i < capture->region_count; i++) {
		struct span region = capture->regions[i];
		if (!may_be_address(region.start) || !may_be_address(region.end) ||
		    region.start >= region.end || (i && region.start < capture->regions[i - 1].end))
			return damaged("its regions of memory overlap, or have invalid addresses");
		add_pages(capture, region);
	}
	if (capture->size > MOST_CAPTURED_BYTES)
		return error_new(
			ERR_LIMIT,
			"its memory lies in %.0f MiB of pages, and a capture holds %.0f at most",
			in_mib(capture->size), in_mib(MOST_CAPTURED_BYTES));
	for (size_t i = 0; i < capture->variable_count; i++) {
		const struct captured_variable *variable = &capture->variables[i];
		const struct span *region = capture_region(capture, variable->address);
		if (variable->address &&
		    (!region || variable->size > region->end - variable->address))
			return damaged("a variable lies outside its memory");
	}
	return NULL;
}

static void put(struct bytes *out, const void *data, size_t size)
{
	if (out->data && size)
		memcpy(out->data + out->size, data, size);
	out->size += size;
}

static void put_number(struct bytes *out, uint64_t number)
{
	put(out, &number, sizeof number);
}

static void put_bytes(struct bytes *out, const void *data, size_t size)
{
	put_number(out, size);
	put(out, data, size);
}

static void put_kernel(struct bytes *out, const struct captured_kernel *kernel)
{
	put_bytes(out, kernel->name, strlen(kernel->name));
	put_bytes(out, kernel->image.data, kernel->image.size);
	put_bytes(out, kernel->arguments.data, kernel->arguments.size);
	put(out, &kernel->launch, sizeof kernel->launch);
}

/* Serializes the capture. If out->data is NULL, it only counts the bytes. */
static void put_capture(struct bytes *out, const struct capture *capture)
{
	put_number(out, capture->arch);
	put_number(out, capture->stack);
	put_kernel(out, &capture->kernel);
	put_number(out, capture->replacement.name != NULL);
	if (capture->replacement.name)
		put_kernel(out, &capture->replacement);
	put_number(out, capture->region_count);
	put(out, capture->regions, capture->region_count * sizeof *capture->regions);
	put_number(out, capture->variable_count);
	for (size_t i = 0; i < capture->variable_count; i++) {
		const struct captured_variable *variable = &capture->variables[i];
		put_bytes(out, variable->name, strlen(variable->name));
		put_number(out, variable->address);
		put_number(out, variable->size);
	}
}

struct bytes capture_describe(const struct capture *capture)
{
	struct bytes out = { 0 };
	put_capture(&out, capture);
	out = (struct bytes){ xcalloc(out.size, 1) };
	put_capture(&out, capture);
	return out;
}

/* After a read past the end, all else reads as zeros. */
struct reader {
	const uint8_t *at;
	size_t left;
	bool is_short;
};

static const void *skip(struct reader *reader, uint64_t size)
{
	if ((reader->is_short |= size > reader->left))
		return NULL;
	reader->at += size;
	reader->left -= size;
	return reader->at - size;
}

static void get(struct reader *reader, void *ret, size_t size)
{
	const void *data = skip(reader, size);
	if (data)
		memcpy(ret, data, size);
}

static uint64_t get_number(struct reader *reader)
{
	uint64_t number = 0;
	get(reader, &number, sizeof number);
	return number;
}

static struct bytes get_bytes(struct reader *reader)
{
	uint64_t size = get_number(reader);
	const void *data = skip(reader, size);
	return bytes_copy(data ? data : "", data ? size : 0);
}

static char *get_text(struct reader *reader)
{
	CLEANUP(bytes_free) struct bytes text = get_bytes(reader);
	return xstrndup((char *)text.data, text.size);
}

static struct error *get_kernel(struct reader *reader, struct captured_kernel *ret)
{
	ret->name = get_text(reader);
	ret->image = get_bytes(reader);
	ret->arguments = get_bytes(reader);
	get(reader, &ret->launch, sizeof ret->launch);
	return ret->arguments.size > MOST_PARAMETER_BYTES
		       ? damaged("its kernel has more arguments than any can")
		       : NULL;
}

struct error *capture_parse(const struct bytes *description, struct capture *ret)
{
	struct reader reader = { description->data, description->size };
	*ret = (struct capture){ 0 };
	ret->arch = (uint32_t)get_number(&reader);
	ret->stack = (uint32_t)get_number(&reader);
	TRY(get_kernel(&reader, &ret->kernel));
	if (get_number(&reader))
		TRY(get_kernel(&reader, &ret->replacement));
	uint64_t count = get_number(&reader);
	if (count > MOST_REGIONS_CAPTURED)
		return damaged("it has more regions of memory than any capture");
	while (count--)
		get(&reader, APPEND(ret->regions, ret->region_count), sizeof *ret->regions);
	for (count = get_number(&reader); count && !reader.is_short; count--) {
		struct captured_variable *variable = APPEND(ret->variables, ret->variable_count);
		variable->name = get_text(&reader);
		variable->address = get_number(&reader);
		variable->size = get_number(&reader);
	}
	if (reader.is_short || reader.left)
		return damaged("its description has the wrong length");
	return capture_lay_out(ret);
}
