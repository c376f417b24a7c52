/* One launch of a program, with all that it takes to run it again. docs/formats.md has its bytes.
 */
#pragma once

#include "base/text.h"
#include "wire/capture.h"

#define MOST_CAPTURED_BYTES (UINT64_C(4) << 30)

/*
 * The byte that fills the GPU's pages between regions. It reads as a huge number or a NaN in every
 * floating-point type.
 */
enum { GAP_BYTE = 0xfe };

struct captured_kernel {
	char *name; /* mangled */
	struct bytes image, arguments;
	struct launch_facts launch;
};

struct captured_variable {
	char *name;
	uint64_t address, size; /* the address is 0 if only new code has the variable */
};

/* Neighbouring pages that hold regions. A capture's memory is its areas, one after the other. */
struct area {
	uint64_t address, size, offset;
};

struct capture {
	uint32_t arch, stack;
	struct captured_kernel kernel; /* as the program has loaded and launched it */
	/* The kernel that ran instead of `kernel`, or all zero. */
	struct captured_kernel replacement;
	struct span *regions; /* the program's memory, sorted and disjoint */
	struct captured_variable *variables;
	size_t region_count, variable_count;
	/* capture_lay_out() fills in the areas and the size. */
	struct area *areas;
	size_t area_count;
	uint64_t size;
	struct bytes before, after; /* from memory_make(), `size` bytes each; or empty */
};

void capture_free(struct capture *capture);
void captured_kernel_free(struct captured_kernel *kernel);

/* Finds the areas. Fails unless the regions are sound, and hold the variables. */
struct error *capture_lay_out(struct capture *capture);

/* Refuses a communication kernel, by its mangled name. */
struct error *capture_check_replayable(const char *name);

/* Returns the region that contains the address, or NULL. */
const struct span *capture_region(const struct capture *capture, uint64_t address);

/* Converts an address in one of the areas to an offset in `before` and `after`. */
uint64_t capture_offset(const struct capture *capture, uint64_t address);

/* The total size of the regions. */
uint64_t capture_bytes(const struct capture *capture);

/*
 * A description is a serialized capture without its memory. Call capture_free() after an error too.
 */
struct bytes capture_describe(const struct capture *capture);
struct error *capture_parse(const struct bytes *description, struct capture *ret);

/*
 * Allocates zeroed memory that costs nothing until it is written. Unlike a small allocation, this
 * one may fail.
 */
struct error *memory_make(uint64_t size, struct bytes *ret);
struct error *memory_copy(const struct bytes *memory, struct bytes *ret);
void memory_free(struct bytes *memory);

static inline double in_mib(uint64_t bytes)
{
	return (double)bytes / (1 << 20);
}
