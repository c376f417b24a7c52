/*
 * Function pointers without -rdc. A pointer holds a position in a table that each kernel has. In a
 * module with a single kernel, it holds the offset of that kernel's copy of the function.
 */
#pragma once

#include "engine/catalog.h"

/*
 * Whether the kernel's function pointers are offsets. `code` is the kernel's code, and may be NULL
 * for a kernel with a table.
 */
bool calls_by_offset(const struct cubin_function *kernel, const uint8_t *code);

/* Returns the value of a pointer to `callee`, or 0 if its address is not known to be taken. */
uint64_t callee_pointer(uint32_t arch, const struct cubin_function *kernel, const uint8_t *code,
			const struct cubin_callee *callee);

bool module_has_pointer_table(const struct module *module);

/* Whether the pointers that the program may have stored mean the same to the new kernel. */
struct error *pointers_check(const struct function *kernel, const struct cubin_function *new,
			     const uint8_t *code);
