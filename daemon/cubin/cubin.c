#include "cubin/cubin.h"

#include <gelf.h>
#include <pthread.h>

#include "cubin/mangling.h"
#include "wire/code.h"

/*
 * How a cubin marks an "a" target such as sm_90a: one bit of e_flags up to ABI 7, another bit in
 * CUDA 12.8 and 12.9, and a record in .nv.compat.
 */
enum { OLD_SPECIFIC_FLAG = 0x800, SPECIFIC_FLAG = 0x8, COMPAT_SPECIFIC = 9 };
/* A record of .nv.info: format, attribute, and a 16-bit value or length. */
enum { INFO_SIZED = 4, INFO_REGISTER_COUNT = 0x2f };

struct reader {
	Elf *elf;
	size_t section_count;
	uint64_t section_table;
	size_t symbol_names, *tables, table_count; /* tables: the sections of constant bank 2 */
	size_t *relocations, relocation_count;	   /* the relocation sections of code */
	size_t *slots; /* by section: 1 + the index of its function, or 0 */
	Elf_Data *symbols, *symbol_sections, *info;
	struct cubin *cubin;
};

static struct error *damaged(const char *what)
{
	return error_new(ERR_BAD_FORMAT, "not a whole cubin (%s); build or copy it again", what);
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static struct error *add_function(struct reader *reader, size_t image_size, size_t index,
				  const GElf_Shdr *header, const char *name)
{
	if (header->sh_offset > image_size || header->sh_size > image_size - header->sh_offset)
		return damaged("code lies beyond its end");
	if (!header->sh_size || header->sh_size % INSTRUCTION_SIZE)
		return NULL;
	*APPEND(reader->cubin->functions, reader->cubin->function_count) = (struct cubin_function){
		.name = xstrdup(name),
		.address = header->sh_addr,
		.size = header->sh_size,
		.file_offset = header->sh_offset,
		.header_offset = reader->section_table + index * sizeof(Elf64_Shdr),
		.callee_offset = header->sh_size,
		.section = (uint32_t)index,
		.symbol = header->sh_info & 0xffffff,
		.registers = header->sh_info >> 24,
	};
	reader->slots[index] = reader->cubin->function_count;
	return NULL;
}

static void read_compatibility(struct cubin *cubin, const Elf_Data *records)
{
	const uint8_t *data = records ? records->d_buf : NULL;
	for (struct info_record record = { 0 }; data && info_next(data, records->d_size, &record);)
		if (record.attribute == COMPAT_SPECIFIC && record.value)
			cubin->specific = ARCH_SPECIFIC;
}

/* An "f" (family) target shows only in the note in which ptxas records its own options. */
static void read_tool_note(struct cubin *cubin, const Elf_Data *note)
{
	/* nvcc always tells ptxas the size of an address, and NVRTC never does. */
	cubin->by_nvrtc = note && note->d_buf &&
			  !memmem(note->d_buf, note->d_size, " -m 64", strlen(" -m 64"));
	autofree char *option = xasprintf("-arch sm_%uf", cubin->arch);
	if (!cubin->specific && note && note->d_buf &&
	    memmem(note->d_buf, note->d_size, option, strlen(option)))
		cubin->specific = FAMILY_SPECIFIC;
}

enum specificity specificity_of(char letter)
{
	return letter == 'a' ? ARCH_SPECIFIC : letter == 'f' ? FAMILY_SPECIFIC : NOT_SPECIFIC;
}

const char *specificity_letter(enum specificity specific)
{
	return specific == ARCH_SPECIFIC ? "a" : specific == FAMILY_SPECIFIC ? "f" : "";
}

static struct error *read_sections(struct reader *reader, size_t image_size)
{
	size_t names;
	if (elf_getshdrstrndx(reader->elf, &names))
		return damaged("its sections have no names");
	for (size_t i = 1; i < reader->section_count; i++) {
		Elf_Scn *section = elf_getscn(reader->elf, i);
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(reader->elf, names, header.sh_name)
					   : NULL;
		if (!name)
			return damaged("a section is unreadable");
		if (header.sh_type == SHT_SYMTAB)
			reader->symbol_names = header.sh_link;
		if (header.sh_type == SHT_PROGBITS && starts_with(name, ".text."))
			TRY(add_function(reader, image_size, i, &header, name + strlen(".text.")));
		else if (header.sh_type == SHT_SYMTAB)
			reader->symbols = elf_getdata(section, NULL);
		else if (starts_with(name, ".rel.text.") || starts_with(name, ".rela.text."))
			*APPEND(reader->relocations, reader->relocation_count) = i;
		else if (header.sh_type == SHT_SYMTAB_SHNDX && !reader->symbol_sections)
			reader->symbol_sections = elf_getdata(section, NULL);
		else if (strcmp(name, ".nv.info") == 0)
			reader->info = elf_rawdata(section, NULL);
		else if (strcmp(name, ".nv.compat") == 0)
			read_compatibility(reader->cubin, elf_rawdata(section, NULL));
		else if (strcmp(name, ".note.nv.tkinfo") == 0)
			read_tool_note(reader->cubin, elf_rawdata(section, NULL));
		else if (starts_with(name, ".nv.constant2."))
			*APPEND(reader->tables, reader->table_count) = i;
	}
	return NULL;
}

/* The function in whose section the symbol lies, if it is a function symbol. */
static struct cubin_function *symbol_owner(const struct reader *reader, size_t index,
					   GElf_Sym *symbol)
{
	Elf32_Word extended = 0;
	if (index > INT32_MAX || !gelf_getsymshndx(reader->symbols, reader->symbol_sections,
						   (int)index, symbol, &extended))
		return NULL;
	size_t section = symbol->st_shndx == SHN_XINDEX ? extended : symbol->st_shndx;
	if (GELF_ST_TYPE(symbol->st_info) != STT_FUNC || section >= reader->section_count ||
	    !reader->slots[section])
		return NULL;
	return &reader->cubin->functions[reader->slots[section] - 1];
}

/* Records a kernel's copy of a device function, whose symbol is called $KERNEL$FUNCTION. */
static void add_callee(const struct reader *reader, struct cubin_function *kernel,
		       const GElf_Sym *symbol, uint64_t offset)
{
	const char *name = elf_strptr(reader->elf, reader->symbol_names, symbol->st_name);
	const char *own = name && *name ? strchr(name + 1, '$') : NULL;
	kernel->callee_offset = MIN(kernel->callee_offset, offset);
	if (name && offset < kernel->size && offset % INSTRUCTION_SIZE == 0)
		*APPEND(kernel->callees, kernel->callee_count) = (struct cubin_callee){
			xstrdup(own ? own + 1 : name), offset,
			MIN(symbol->st_size / INSTRUCTION_SIZE * INSTRUCTION_SIZE,
			    kernel->size - offset)
		};
}

static void read_symbols(const struct reader *reader)
{
	for (size_t i = 0; i < reader->symbols->d_size / sizeof(Elf64_Sym); i++) {
		GElf_Sym symbol;
		struct cubin_function *function = symbol_owner(reader, i, &symbol);
		if (!function)
			continue;
		uint64_t offset = symbol.st_value -
				  (symbol.st_value >= function->address ? function->address : 0);
		if (symbol.st_other & KERNEL_SYMBOL)
			function->is_kernel = true;
		else if (offset)
			add_callee(reader, function, &symbol, offset);
		else
			reader->cubin->separate = true;
	}
}

/*
 * Returns the function that a section's sh_info names, or NULL. Also reads that section's header
 * and data.
 */
static struct cubin_function *owner_of(const struct reader *reader, size_t index, GElf_Shdr *header,
				       const Elf_Data **data)
{
	Elf_Scn *section = elf_getscn(reader->elf, index);
	*data = elf_rawdata(section, NULL);
	if (!*data || !(*data)->d_buf || !gelf_getshdr(section, header) ||
	    header->sh_info >= reader->section_count || !reader->slots[header->sh_info])
		return NULL;
	return &reader->cubin->functions[reader->slots[header->sh_info] - 1];
}

static void read_relocations(const struct reader *reader, size_t index)
{
	GElf_Shdr header;
	const Elf_Data *table;
	struct cubin_function *function = owner_of(reader, index, &header, &table);
	if (!function)
		return;
	size_t size = header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
	for (size_t at = 0; at + size <= table->d_size; at += size) {
		Elf64_Rel entry;
		memcpy(&entry, (uint8_t *)table->d_buf + at, sizeof entry);
		if (entry.r_offset < function->size)
			*APPEND(function->relocations, function->relocation_count) =
				(struct code_relocation){ entry.r_offset / INSTRUCTION_SIZE *
								  INSTRUCTION_SIZE,
							  ELF64_R_TYPE(entry.r_info) };
	}
}

/* The table of pointers starts with a 1, for the null pointer, and lists the copies' offsets. */
static void read_pointers(const struct reader *reader, size_t index)
{
	GElf_Shdr header;
	const Elf_Data *table;
	struct cubin_function *kernel = owner_of(reader, index, &header, &table);
	if (!kernel)
		return;
	for (uint64_t at = 0, start = UINT64_MAX, entry; at + sizeof entry <= table->d_size;
	     at += sizeof entry) {
		memcpy(&entry, (uint8_t *)table->d_buf + at, sizeof entry);
		if (entry == 1 && start > at)
			start = at;
		for (size_t i = 0; start < at && i < kernel->callee_count; i++)
			if (kernel->callees[i].offset == entry)
				kernel->callees[i].pointer = at - start;
	}
}

bool info_next(const uint8_t *info, size_t size, struct info_record *record)
{
	size_t at = record->offset + record->length;
	if (at + 4 > size)
		return false;
	size_t length = info[at] == INFO_SIZED ? info[at + 2] | (size_t)info[at + 3] << 8 : 0;
	*record = (struct info_record){ info[at + 1], at + 4, length, at + 4 + length <= size,
					(uint16_t)(info[at + 2] | info[at + 3] << 8) };
	return true;
}

static void read_register_counts(const struct reader *reader)
{
	const uint8_t *info = reader->info->d_buf;
	size_t size = info ? reader->info->d_size : 0;
	for (struct info_record record = { 0 }; info_next(info, size, &record);) {
		uint32_t pair[2];
		GElf_Sym symbol;
		if (record.attribute != INFO_REGISTER_COUNT || record.length != sizeof pair ||
		    !record.whole)
			continue;
		memcpy(pair, info + record.offset, sizeof pair);
		struct cubin_function *function = symbol_owner(reader, pair[0], &symbol);
		if (function && (!function->is_kernel || symbol.st_other & KERNEL_SYMBOL))
			function->registers = pair[1];
	}
}

static struct error *read_image(struct reader *reader, size_t image_size)
{
	GElf_Ehdr header;
	if (!reader->elf || !gelf_getehdr(reader->elf, &header))
		return damaged("it has no ELF header");
	if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_ident[EI_DATA] != ELFDATA2LSB)
		return damaged("its code is not for a GPU");
	/* The architecture moved up a byte in the ABI that CUDA 12.8 introduced. */
	bool is_new = header.e_ident[EI_ABIVERSION] >= 8;
	reader->cubin->arch = (header.e_flags >> (is_new ? 8 : 0)) & 0xff;
	if (header.e_flags & (is_new ? SPECIFIC_FLAG : OLD_SPECIFIC_FLAG))
		reader->cubin->specific = ARCH_SPECIFIC;
	if (elf_getshdrnum(reader->elf, &reader->section_count) || !reader->section_count ||
	    header.e_shoff > image_size ||
	    reader->section_count > (image_size - header.e_shoff) / sizeof(Elf64_Shdr))
		return damaged("its section table is cut off");
	if (header.e_phoff > image_size ||
	    header.e_phnum > (image_size - header.e_phoff) / sizeof(Elf64_Phdr))
		return damaged("its segment table is cut off");
	reader->section_table = header.e_shoff;
	reader->cubin->section_count = reader->section_count;
	reader->slots = xcalloc(reader->section_count, sizeof *reader->slots);
	TRY(read_sections(reader, image_size));
	if (reader->symbols)
		read_symbols(reader);
	for (size_t i = 0; i < reader->table_count; i++)
		read_pointers(reader, reader->tables[i]);
	for (size_t i = 0; i < reader->relocation_count; i++)
		read_relocations(reader, reader->relocations[i]);
	if (reader->symbols && reader->info)
		read_register_counts(reader);
	return NULL;
}

bool is_cubin(const struct bytes *image)
{
	enum { MACHINE_AT = offsetof(Elf64_Ehdr, e_machine) };
	return image->size > MACHINE_AT + 1 && !memcmp(image->data, ELFMAG, SELFMAG) &&
	       image->data[MACHINE_AT] == EM_CUDA && !image->data[MACHINE_AT + 1];
}

struct error *cubin_parse(const struct bytes *image, struct cubin *ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);
	*ret = (struct cubin){ 0 };
	struct reader reader = { .elf = elf_memory((char *)image->data, image->size),
				 .cubin = ret };
	struct error *err = read_image(&reader, image->size);
	free(reader.slots);
	free(reader.tables);
	free(reader.relocations);
	elf_end(reader.elf);
	return err;
}

static void cubin_function_free(struct cubin_function *function)
{
	for (size_t i = 0; i < function->callee_count; i++)
		free(function->callees[i].name);
	free(function->callees);
	free(function->relocations);
	free(function->name);
}

const struct cubin_callee *cubin_callee_at(const struct cubin_function *function, uint64_t offset)
{
	for (size_t i = 0; i < function->callee_count; i++)
		if (offset - function->callees[i].offset < function->callees[i].size)
			return &function->callees[i];
	return NULL;
}

const struct cubin_callee *cubin_callee_named(const struct cubin_function *function,
					      const char *name)
{
	for (size_t i = 0; i < function->callee_count; i++)
		if (same_name(function->callees[i].name, name))
			return &function->callees[i];
	return NULL;
}

void cubin_free(struct cubin *cubin)
{
	for (size_t i = 0; i < cubin->function_count; i++)
		cubin_function_free(&cubin->functions[i]);
	free(cubin->functions);
	*cubin = (struct cubin){ 0 };
}

const struct cubin_function *cubin_find(const struct cubin *cubin, const char *name)
{
	for (size_t i = 0; i < cubin->function_count; i++)
		if (strcmp(cubin->functions[i].name, name) == 0)
			return &cubin->functions[i];
	return NULL;
}

bool cubin_has_lines(const struct bytes *image)
{
	static const char section[] = ".debug_line";
	return memmem(image->data, image->size, section, sizeof section);
}
