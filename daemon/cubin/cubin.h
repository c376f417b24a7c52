/* The functions of a CUDA ELF image. */
#pragma once

#include "base/text.h"

/* In a symbol's st_other. */
enum { KERNEL_SYMBOL = 0x10 };

/* Without -rdc, each kernel has copies of its own of the device functions that it can call. */
struct cubin_callee {
	char *name;
	uint64_t offset, size;
	uint64_t pointer; /* its place in the kernel's table, which a pointer to it holds; or 0 */
};

/* An instruction into which the loader puts an address. */
struct code_relocation {
	uint64_t offset; /* of the instruction, which lies within the function */
	uint32_t type;
};

struct cubin_function {
	char *name;
	uint64_t address; /* 0 when it is not loaded */
	uint64_t size;
	uint64_t file_offset;	/* of its code, which lies within the image */
	uint64_t header_offset; /* of its section's header, likewise */
	uint64_t callee_offset; /* where the copies of the device functions that it calls start; or
					   size */
	uint32_t section, symbol; /* their indices */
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
	bool by_nvrtc; /* or by the driver; false too where it does not tell */
	struct cubin_function *functions;
	size_t function_count, section_count;
};

/* Whether it starts like one. This many bytes are enough to tell. */
enum { CUBIN_START_SIZE = 64 };
bool is_cubin(const struct bytes *image);

/* Keeps no pointer into the image. cubin_free() is owed after an error too. */
struct error *cubin_parse(const struct bytes *image, struct cubin *ret);
void cubin_free(struct cubin *cubin);
void cubin_function_free(struct cubin_function *function);

/* NULL for an offset in the function's own code. */
const struct cubin_callee *cubin_callee_at(const struct cubin_function *function, uint64_t offset);

/* By same_name(); NULL if there is none. */
const struct cubin_callee *cubin_callee_named(const struct cubin_function *function,
					      const char *name);

/* By its mangled name; NULL if there is none. */
const struct cubin_function *cubin_find(const struct cubin *cubin, const char *name);

/* A record of a .nv.info section. */
struct info_record {
	uint8_t attribute;
	size_t offset, length; /* of the data that follows its header; most have none */
	bool whole;	       /* that data lies within the section */
	uint16_t value;	       /* of a record without data */
};

/* Steps to the next record. It starts as all zero. */
bool info_next(const uint8_t *info, size_t size, struct info_record *record);

/* Whether it was built with -lineinfo or -G. */
bool cubin_has_lines(const struct bytes *image);
