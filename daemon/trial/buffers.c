#include "trial/buffers.h"

#include <inttypes.h>

#include "cubin/mangling.h"

/*
 * Beyond the start of a buffer, a pointer is more likely to be left over from other work than to be
 * used by the kernel.
 */
enum { NEAR_THE_START = 4096, MOST_POINTED = 512 };

const char *const buffer_kind_names[] = { "argument", "variable", "pointed", "neighbour", "gap" };

static bool has_start(const struct buffers *starts, uint64_t address)
{
	for (size_t i = 0; i < starts->count; i++)
		if (starts->items[i].address == address)
			return true;
	return false;
}

static void add_start(struct buffers *starts, struct buffer buffer)
{
	*APPEND(starts->items, starts->count) = buffer;
}

static void add_arguments(struct buffers *starts, const struct capture *capture,
			  const struct parameter *parameters, size_t parameter_count)
{
	uint64_t word;
	for (size_t i = 0; i < parameter_count; i++) {
		for (uint32_t at = 0; at + sizeof word <= parameters[i].size;
		     at += sizeof(uint32_t)) {
			memcpy(&word, capture->kernel.arguments.data + parameters[i].offset + at,
			       sizeof word);
			if (capture_region(capture, word))
				add_start(starts, (struct buffer){ word, BUFFER_ARGUMENT, (int)i,
								   parameters[i].size > sizeof word
									   ? (int)at
									   : -1 });
		}
	}
}

static void add_pointed(struct buffers *starts, const struct capture *capture)
{
	size_t most = starts->count + MOST_POINTED;
	uint64_t word;
	for (size_t i = 0; i < starts->count; i++) {
		struct buffer from = starts->items[i];
		const uint8_t *bytes = capture->before.data + capture_offset(capture, from.address);
		uint64_t size = MIN(capture_region(capture, from.address)->end - from.address,
				    from.size ? MIN(from.size, NEAR_THE_START) : NEAR_THE_START);
		for (uint64_t at = -from.address % sizeof word;
		     at + sizeof word <= size && starts->count < most; at += sizeof word) {
			memcpy(&word, bytes + at, sizeof word);
			if (may_be_address(word) && capture_region(capture, word) &&
			    !has_start(starts, word))
				add_start(starts,
					  (struct buffer){ word, BUFFER_POINTED, from.argument,
							   from.member, from.variable });
		}
	}
}

/* Of several starts at one address, the first in this order names the buffer. */
static int compare_starts(const void *one, const void *other)
{
	const struct buffer *a = one, *b = other;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return a->kind != b->kind ? (int)a->kind - (int)b->kind : a->argument - b->argument;
}

static void add_bounds(struct buffers *starts, const struct capture *capture)
{
	for (size_t i = 0; i < capture->variable_count; i++) {
		uint64_t end = capture->variables[i].address + capture->variables[i].size;
		if (capture_region(capture, end))
			add_start(starts, (struct buffer){ end, BUFFER_NEIGHBOUR, -1, -1 });
	}
	for (size_t i = 0; i < capture->region_count; i++) {
		add_start(starts,
			  (struct buffer){ capture->regions[i].start, BUFFER_NEIGHBOUR, -1, -1 });
		add_start(starts, (struct buffer){ capture->regions[i].end, BUFFER_GAP, -1, -1 });
	}
	for (size_t i = 0; i < capture->area_count; i++)
		add_start(starts, (struct buffer){ capture->areas[i].address, BUFFER_GAP, -1, -1 });
}

struct buffers buffers_of(const struct capture *capture, const struct parameter *parameters,
			  size_t parameter_count)
{
	struct buffers starts = { 0 }, buffers = { 0 };
	add_arguments(&starts, capture, parameters, parameter_count);
	for (const struct captured_variable *each = capture->variables;
	     each < capture->variables + capture->variable_count; each++)
		if (each->address)
			add_start(&starts, (struct buffer){ each->address, BUFFER_VARIABLE, -1, -1,
							    each->name, each->size });
	add_pointed(&starts, capture);
	add_bounds(&starts, capture);
	if (starts.count)
		qsort(starts.items, starts.count, sizeof *starts.items, compare_starts);
	const struct area *area = capture->areas;
	for (size_t i = 0, next; i < starts.count; i = next) {
		struct buffer buffer = starts.items[i];
		for (next = i; next < starts.count && starts.items[next].address == buffer.address;)
			next++;
		area += buffer.address > area->address + area->size;
		buffer.offset = area->offset + buffer.address - area->address;
		buffer.size = MIN(next < starts.count ? starts.items[next].address : UINT64_MAX,
				  area->address + area->size) -
			      buffer.address;
		if (buffer.size)
			add_start(&buffers, buffer);
	}
	free(starts.items);
	return buffers;
}

char *buffer_title(const struct buffer *buffer, const char *name)
{
	char *title = NULL;
	if (buffer->kind >= BUFFER_POINTED)
		append_text(&title, "the memory at %#" PRIx64 "%s", buffer->address,
			    buffer->kind == BUFFER_POINTED ? " from a pointer in " : "");
	if (buffer->variable) {
		autofree char *variable = stable_name(buffer->variable);
		append_text(&title, "the variable %s", variable);
	}
	if (buffer->argument >= 0)
		append_text(&title, "argument %d", buffer->argument);
	if (buffer->argument >= 0 && name)
		append_text(&title, " (%s)", name);
	if (buffer->member >= 0)
		append_text(&title, ", by its pointer at byte %d", buffer->member);
	return title;
}
