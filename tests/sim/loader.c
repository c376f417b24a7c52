#include "loader.h"

#include <string.h>

struct image {
	uint8_t *bytes;
	Elf64_Shdr *sections, *sections_end;
	Elf64_Sym *symbols;
	size_t symbol_count;
	const char *section_names, *symbol_names;
};

static struct image view(uint64_t address)
{
	uint8_t *bytes = machine_bytes(address);
	const Elf64_Ehdr *header = (void *)bytes;
	Elf64_Shdr *sections = (void *)(bytes + header->e_shoff), *table = sections;
	while (table->sh_type != SHT_SYMTAB)
		table++;
	return (struct image){ bytes,
			       sections,
			       sections + header->e_shnum,
			       (void *)(bytes + table->sh_offset),
			       table->sh_size / sizeof(Elf64_Sym),
			       (char *)bytes + sections[header->e_shstrndx].sh_offset,
			       (char *)bytes + sections[table->sh_link].sh_offset };
}

Elf64_Shdr *loader_section(const struct module *module, const char *prefix, const char *name)
{
	struct image image = view(module->relocated);
	for (Elf64_Shdr *section = image.sections; section < image.sections_end; section++) {
		const char *own = image.section_names + section->sh_name;
		if (!strncmp(own, prefix, strlen(prefix)) && !strcmp(own + strlen(prefix), name))
			return section;
	}
	return NULL;
}

static void put_address(uint8_t *place, uint32_t type, uint64_t value)
{
	enum { LOW = 0x38, HIGH = 0x39, TARGET = 0x4b };
	unsigned __int128 word;
	if (type == LOW || type == HIGH) {
		memcpy(place + 4, &(uint32_t){ (uint32_t)(type == LOW ? value : value >> 32) }, 4);
	} else if (type == TARGET) {
		memcpy(&word, place, sizeof word);
		word |= (value >> 2 & 0xff) << 16 | (unsigned __int128)(value >> 10) << 34;
		memcpy(place, &word, sizeof word);
	} else {
		memcpy(place, &value, sizeof value);
	}
}

/* As with the real driver, the image shows neither where a service is nor any address in code. */
static void relocate(struct module *module, const Elf64_Shdr *section, uint64_t address)
{
	struct image image = view(module->relocated);
	for (const Elf64_Shdr *table = image.sections; table < image.sections_end; table++) {
		const Elf64_Rela *entries = (void *)(image.bytes + table->sh_offset);
		if (table->sh_type != SHT_RELA || &image.sections[table->sh_info] != section)
			continue;
		for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
			const Elf64_Sym *symbol = &image.symbols[ELF64_R_SYM(entries[i].r_info)];
			uint32_t type = ELF64_R_TYPE(entries[i].r_info);
			if (image.sections[symbol->st_shndx].sh_flags & SHF_EXECINSTR)
				loader_place_code(module, &image.sections[symbol->st_shndx]);
			uint64_t value = symbol->st_value + (uint64_t)entries[i].r_addend;
			if (symbol->st_shndx && !(section->sh_flags & SHF_EXECINSTR))
				put_address(image.bytes + section->sh_offset + entries[i].r_offset,
					    type, value);
			if (!symbol->st_shndx)
				value = strcmp(image.symbol_names + symbol->st_name, "vprintf")
						? OTHER_SERVICE
						: PRINT_SERVICE;
			put_address(machine_bytes(address + entries[i].r_offset), type, value);
		}
	}
}

static uint64_t place(const struct image *image, const Elf64_Shdr *section, enum region_kind kind,
		      size_t extra)
{
	uint64_t address = machine_allocate(kind, section->sh_size + extra);
	memset(machine_bytes(address), 0, section->sh_size);
	if (section->sh_type != SHT_NOBITS)
		memcpy(machine_bytes(address), image->bytes + section->sh_offset, section->sh_size);
	for (size_t i = 0; i < image->symbol_count; i++)
		if (image->symbols[i].st_shndx == section - image->sections)
			image->symbols[i].st_value += address;
	return address;
}

static const char *const data_sections[DATA_SECTIONS] = { [CONSTANTS] = ".nv.constant3",
							  [ADDRESSES] = ".nv.constant4",
							  ".nv.global",
							  ".nv.global.init" };

void loader_place_data(struct module *module)
{
	struct image image = view(module->relocated);
	for (int i = 0; i < 2 * DATA_SECTIONS; i++) {
		const Elf64_Shdr *section =
			loader_section(module, data_sections[i % DATA_SECTIONS], "");
		if (section && section->sh_size && i < DATA_SECTIONS)
			module->data[i] = place(&image, section, REGION_DATA, 0);
		else if (section && section->sh_size)
			relocate(module, section, module->data[i % DATA_SECTIONS]);
	}
}

static bool is_system_fence(const uint8_t *word)
{
	return word[0] == 0x92 && (word[1] & 0xf) == 9 && (word[9] & 0x70) == 0x30;
}

static void put_branch(uint64_t from, uint64_t to)
{
	uint64_t fours = (uint64_t)((int64_t)(to - from - 16) >> 2);
	uint64_t word[] = { 0x7947 | (fours & 0xff) << 16 | fours >> 8 << 34,
			    0x000fea0003800000 | (fours >> 38 & 0x3ffff) };
	memcpy(machine_bytes(from), word, sizeof word);
}

/* As with the real driver, these become branches to code behind the function, in no image. */
static void divert_fences(const Elf64_Shdr *code)
{
	uint64_t end = code->sh_addr + code->sh_size, stub = end;
	for (uint64_t at = code->sh_addr; at < end; at += 16) {
		if (!is_system_fence(machine_bytes(at)))
			continue;
		memcpy(machine_bytes(stub), machine_bytes(at), 16);
		put_branch(stub + 16, at + 16);
		put_branch(at, stub);
		stub += 32;
	}
}

void loader_place_code(struct module *module, Elf64_Shdr *code)
{
	struct image image = view(module->relocated);
	if (code->sh_addr)
		return;
	size_t stubs = 0;
	for (size_t at = 0; at < code->sh_size; at += 16)
		stubs += is_system_fence(image.bytes + code->sh_offset + at) ? 32 : 0;
	/* Behind the stubs lies the copy that the debugger reads. */
	code->sh_addr = place(&image, code, REGION_CODE, stubs + code->sh_size);
	uint64_t copy = code->sh_addr + code->sh_size + stubs;
	machine_region(code->sh_addr, 1)->loaded = copy;
	relocate(module, code, code->sh_addr);
	memcpy(machine_bytes(copy), machine_bytes(code->sh_addr), code->sh_size);
	divert_fences(code);
	module->only_shown = code->sh_addr;
	machine->flushes++;
}

static const Elf64_Sym *find_symbol(const struct module *module, const char *name)
{
	struct image image = view(module->relocated);
	for (size_t i = 0; i < image.symbol_count; i++)
		if (!strcmp(image.symbol_names + image.symbols[i].st_name, name))
			return &image.symbols[i];
	return NULL;
}

bool loader_has_symbol(const struct module *module, const char *name)
{
	return find_symbol(module, name);
}

uint64_t loader_variable(const struct module *module, const char *name)
{
	const Elf64_Sym *symbol = find_symbol(module, name);
	return symbol ? symbol->st_value : 0;
}

uint32_t loader_registers(const struct module *module, const Elf64_Shdr *code)
{
	enum { FEWEST = 16 };
	/* The record of .nv.info that counts them, up to the count. */
	const uint32_t record[] = { 0x82f04, code->sh_info & 0xffffff };
	const Elf64_Shdr *info = loader_section(module, ".nv.info", "");
	const uint8_t *found = memmem(machine_bytes(module->relocated + info->sh_offset),
				      info->sh_size, record, sizeof record);
	return found && found[sizeof record] > FEWEST ? found[sizeof record] : FEWEST;
}

static void release(uint64_t address)
{
	if (address)
		machine_region(address, 1)->kind = REGION_FREE;
}

void loader_unload(const struct module *module)
{
	struct image image = view(module->relocated);
	for (const Elf64_Shdr *section = image.sections; section < image.sections_end; section++)
		release(section->sh_addr);
	for (int i = 0; i < DATA_SECTIONS; i++)
		release(module->data[i]);
	release(module->plain);
	release(module->relocated);
}
