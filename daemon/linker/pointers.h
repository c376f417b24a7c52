/*
 * Function pointers without -rdc. One holds a place in a table that each kernel has, or in a module
 * of a single kernel, the offset of that kernel's copy.
 */
#pragma once

#include "engine/catalog.h"

/* `code` is the kernel's, and may be NULL for one with a table. */
bool calls_by_offset(const struct cubin_function *kernel, const uint8_t *code);

/* What a pointer to the copy holds, or 0 if none is known to be made. */
uint64_t callee_pointer(uint32_t arch, const struct cubin_function *kernel, const uint8_t *code,
			const struct cubin_callee *callee);

bool module_has_pointer_table(const struct module *module);

/* Whether the pointers that the program may have stored mean the same to the new kernel. */
struct error *pointers_check(const struct function *kernel, const struct cubin_function *new,
			     const uint8_t *code);
