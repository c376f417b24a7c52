/* The functions of a CUDA ELF image. */
#pragma once

#include "base/text.h"

/* The bit of st_other that marks a kernel's symbol. */
enum { KERNEL_SYMBOL = 0x10 };

/* Without -rdc, each kernel has copies of its own of the device functions that it can call. */
struct cubin_callee {
	char *name;
	uint64_t offset, size;
	/* The copy's position in the kernel's table, which a function pointer holds; or 0. */
	uint64_t pointer;
};

/* An instruction into which the loader puts an address. */
struct code_relocation {
	uint64_t offset; /* of the instruction, which lies within the function */
	uint32_t type;
};

struct cubin_function {
	char *name;
	uint64_t address; /* 0 when the function is not loaded */
	uint64_t size;
	uint64_t file_offset;	/* of its code, which lies within the image */
	uint64_t header_offset; /* of its section's header, also within the image */
	uint64_t callee_offset; /* where the copies of the device functions that it calls start; or
					   size */
	uint32_t section, symbol; /* the indices of its section and its symbol */
	uint32_t registers;
	bool is_kernel;
	struct cubin_callee *callees;
	size_t callee_count;
	struct code_relocation *relocations;
	size_t relocation_count;
};

/* The letter after an architecture's number: none, "a" or "f". */
enum specificity { NOT_SPECIFIC, ARCH_SPECIFIC, FAMILY_SPECIFIC };

enum specificity specificity_of(char letter);
const char *specificity_letter(enum specificity specific);

struct cubin {
	uint32_t arch; /* 90 for sm_90 */
	enum specificity specific;
	bool separate; /* its device functions have sections of their own, as with -rdc */
	bool by_nvrtc; /* compiled by NVRTC or the driver; false if the cubin does not tell */
	struct cubin_function *functions;
	size_t function_count, section_count;
};

/* is_cubin() checks whether the image starts like a cubin, and needs only this many bytes. */
enum { CUBIN_START_SIZE = 64 };
bool is_cubin(const struct bytes *image);

/* The result keeps no pointer into the image. Call cubin_free() after an error too. */
struct error *cubin_parse(const struct bytes *image, struct cubin *ret);
void cubin_free(struct cubin *cubin);

/*
 * Returns the callee's copy that contains the offset, or NULL for an offset in the function's own
 * code.
 */
const struct cubin_callee *cubin_callee_at(const struct cubin_function *function, uint64_t offset);

/* Finds a callee's copy by same_name(), or returns NULL. */
const struct cubin_callee *cubin_callee_named(const struct cubin_function *function,
					      const char *name);

/* Finds a function by its exact mangled name, or returns NULL. */
const struct cubin_function *cubin_find(const struct cubin *cubin, const char *name);

/* A record of a .nv.info section. */
struct info_record {
	uint8_t attribute;
	size_t offset, length; /* of the data that follows its header; most have none */
	bool whole;	       /* that data lies within the section */
	uint16_t value;	       /* of a record without data */
};

/* Steps to the next record. Zero *record before the first call. */
bool info_next(const uint8_t *info, size_t size, struct info_record *record);

/* Whether the cubin was built with -lineinfo or -G. */
bool cubin_has_lines(const struct bytes *image);
