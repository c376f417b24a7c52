#include "memory_driver.h"

#include <elf.h>

#include "unit.h"

enum { BASE = 0x10000000 };

static struct memory_driver *self(struct driver *driver)
{
	return (struct memory_driver *)driver;
}

static struct error *begin(struct driver *driver, const struct module_info **modules, size_t *count)
{
	*modules = &self(driver)->module;
	*count = 1;
	return NULL;
}

static void end(struct driver *driver)
{
	self(driver)->refuses = false;
}

static struct error *image(struct driver *driver, uint64_t module, bool relocated,
			   struct bytes *ret)
{
	assert_int_equal(module, self(driver)->module.serial);
	*ret = relocated ? self(driver)->relocated : self(driver)->plain;
	return NULL;
}

static struct error *read_code(struct driver *driver, const struct code_unit *unit,
			       enum code_source source, uint8_t *ret)
{
	const uint8_t *from =
		source == CODE_AS_LOADED ? self(driver)->plain.data : self(driver)->resident;
	memcpy(ret, from + (unit->address - BASE), unit->size);
	return NULL;
}

static struct error *commit(struct driver *driver, const struct commit *change,
			    struct commit_result *ret)
{
	struct memory_driver *memory = self(driver);
	if (memory->refuses)
		return error_new(ERR_DRIVER, "refused");
	for (const struct code_write *write = change->writes;
	     write < change->writes + change->write_count; write++) {
		uint8_t *place = memory->resident + (write->unit.address - BASE) + write->offset;
		assert_memory_equal(place, write->before, write->size);
		memcpy(place, write->after, write->size);
	}
	memory->keep_out_count = change->keep_out_count;
	if (change->keep_out_count)
		memory->keep_out = change->keep_out[0];
	*ret = (struct commit_result){ .flushed = true };
	return NULL;
}

static void destroy(struct driver *driver)
{
	bytes_free(&self(driver)->plain);
	bytes_free(&self(driver)->relocated);
	free(self(driver)->resident);
	free(driver);
}

struct memory_driver *memory_program(struct program *program)
{
	static const struct driver_ops ops = { .begin = begin,
					       .end = end,
					       .image = image,
					       .read = read_code,
					       .commit = commit,
					       .destroy = destroy };
	struct memory_driver *memory = xcalloc(1, sizeof *memory);
	*memory = (struct memory_driver){
		{ &ops, INSTRUCTION_SIZE }, { .serial = 1 }, test_cubin(), test_cubin()
	};
	memory->resident = xmemdup(memory->plain.data, memory->plain.size);
	const Elf64_Ehdr *header = (void *)memory->relocated.data;
	Elf64_Shdr *sections = (void *)(memory->relocated.data + header->e_shoff);
	for (size_t i = 0; i < header->e_shnum; i++)
		if (sections[i].sh_flags & SHF_EXECINSTR)
			sections[i].sh_addr = BASE + sections[i].sh_offset;
	*program = (struct program){ .driver = &memory->driver };
	assert_ok(program_begin(program));
	return memory;
}
