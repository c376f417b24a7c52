/* Putting a module's variables and code into the machine's memory. The machine must be locked. */
#pragma once

#include <elf.h>

#include "machine.h"

/* NULL if there is none. */
Elf64_Shdr *loader_section(const struct module *module, const char *prefix, const char *name);

void loader_place_data(struct module *module);

/* With the functions that it calls, or that the module's data points to. */
void loader_place_code(struct module *module, Elf64_Shdr *code);

/* What a launch of that code may use. */
uint32_t loader_registers(const struct module *module, const Elf64_Shdr *code);
bool loader_has_symbol(const struct module *module, const char *name);

/* A variable's address, or 0. */
uint64_t loader_variable(const struct module *module, const char *name);
void loader_unload(const struct module *module);
