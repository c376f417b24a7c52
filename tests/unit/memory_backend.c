#include "memory_backend.h"

#include <elf.h>

#include "engine/command.h"
#include "unit.h"

enum { BASE = 0x10000000 };

static struct memory_backend *self(struct backend *backend)
{
	return (struct memory_backend *)backend;
}

static struct error *begin(struct backend *backend, bool may_lag, struct module_list *ret)
{
	(void)may_lag;
	*ret = (struct module_list){ &self(backend)->module, 1 };
	return NULL;
}

static void end(struct backend *backend)
{
	self(backend)->refuses = false;
}

static struct error *image(struct backend *backend, uint64_t module, bool relocated,
			   struct bytes *ret)
{
	assert_int_equal(module, self(backend)->module.serial);
	*ret = relocated ? self(backend)->relocated : self(backend)->plain;
	return NULL;
}

static struct error *read_code(struct backend *backend, const struct code_unit *unit,
			       enum code_source source, uint8_t *ret)
{
	const uint8_t *from =
		source == CODE_AS_LOADED ? self(backend)->plain.data : self(backend)->resident;
	memcpy(ret, from + (unit->address - BASE), unit->size);
	return NULL;
}

static struct error *commit(struct backend *backend, const struct commit *change,
			    struct commit_result *ret)
{
	struct memory_backend *memory = self(backend);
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

static void destroy(struct backend *backend)
{
	bytes_free(&self(backend)->plain);
	bytes_free(&self(backend)->relocated);
	free(self(backend)->resident);
	free(backend);
}

struct memory_backend *memory_program(struct program *program)
{
	static const struct backend_ops ops = { .begin = begin,
						.end = end,
						.image = image,
						.read = read_code,
						.commit = commit,
						.destroy = destroy };
	struct memory_backend *memory = xcalloc(1, sizeof *memory);
	*memory = (struct memory_backend){
		{ &ops, INSTRUCTION_SIZE }, { .serial = 1 }, test_cubin(), test_cubin()
	};
	memory->resident = xmemdup(memory->plain.data, memory->plain.size);
	const Elf64_Ehdr *header = (void *)memory->relocated.data;
	Elf64_Shdr *sections = (void *)(memory->relocated.data + header->e_shoff);
	for (size_t i = 0; i < header->e_shnum; i++)
		if (sections[i].sh_flags & SHF_EXECINSTR)
			sections[i].sh_addr = BASE + sections[i].sh_offset;
	*program = (struct program){ .backend = &memory->backend };
	assert_ok(program_begin(program));
	return memory;
}
