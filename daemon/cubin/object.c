#include "cubin/object.h"

#include <gelf.h>

#include "cubin/encode.h"
#include "cubin/mangling.h"

/* The bits of a symbol's st_other that give its memory space. */
enum { SPACE_MASK = 0xe0, SPACE_SHARED = 0x40 };

static struct error *damaged(void)
{
	return error_new(ERR_BAD_FORMAT, "the cubin's tables are damaged; build or copy it again");
}

static Elf_Data *data_of(const struct object *object, uint32_t type)
{
	for (size_t i = 0; i < object->section_count; i++)
		if (object->sections[i].type == type)
			return elf_getdata(elf_getscn(object->elf, i), NULL);
	return NULL;
}

static struct error *read_sections(struct object *object, size_t *symbol_names)
{
	size_t names, size = object->image.size;
	if (elf_getshdrstrndx(object->elf, &names))
		return damaged();
	object->section_count = object->cubin.section_count;
	object->sections = xcalloc(object->section_count, sizeof *object->sections);
	object->sections->name = "";
	for (size_t i = 1; i < object->section_count; i++) {
		GElf_Shdr header;
		if (!gelf_getshdr(elf_getscn(object->elf, i), &header))
			return damaged();
		const char *name = elf_strptr(object->elf, names, header.sh_name);
		bool stored = header.sh_type != SHT_NOBITS && header.sh_offset <= size &&
			      header.sh_size <= size - header.sh_offset;
		if (!name || (!stored && header.sh_type == SHT_PROGBITS))
			return damaged();
		bool code = header.sh_type == SHT_PROGBITS && starts_with(name, ".text.");
		object->sections[i] = (struct section){
			name,
			stored ? object->image.data + header.sh_offset : NULL,
			header.sh_size,
			header.sh_flags,
			header.sh_type,
			!code && header.sh_info < object->section_count ? header.sh_info : 0,
			code,
		};
		if (header.sh_type == SHT_SYMTAB)
			*symbol_names = header.sh_link;
	}
	return NULL;
}

static enum symbol_kind kind_of(const GElf_Sym *symbol)
{
	enum { STT_CUDA_OBJECT = 13 };
	int type = GELF_ST_TYPE(symbol->st_info);
	if (type == STT_FUNC)
		return symbol->st_other & KERNEL_SYMBOL ? SYMBOL_KERNEL : SYMBOL_FUNCTION;
	return type == STT_OBJECT || type == STT_CUDA_OBJECT ? SYMBOL_VARIABLE : SYMBOL_OTHER;
}

static struct error *read_symbols(struct object *object, size_t names)
{
	Elf_Data *table = data_of(object, SHT_SYMTAB), *more = data_of(object, SHT_SYMTAB_SHNDX);
	for (size_t i = 0; table && i < table->d_size / sizeof(Elf64_Sym); i++) {
		GElf_Sym symbol;
		Elf32_Word extended = 0;
		if (!gelf_getsymshndx(table, more, (int)i, &symbol, &extended))
			return damaged();
		const char *name = elf_strptr(object->elf, names, symbol.st_name);
		uint32_t section = symbol.st_shndx == SHN_XINDEX ? extended : symbol.st_shndx;
		if (!name || symbol.st_size > UINT32_MAX)
			return damaged();
		*APPEND(object->symbols, object->symbol_count) =
			(struct symbol){ name,
					 symbol.st_value,
					 symbol.st_size,
					 section < object->section_count ? section : 0,
					 kind_of(&symbol),
					 (symbol.st_other & SPACE_MASK) == SPACE_SHARED,
					 GELF_ST_BIND(symbol.st_info) == STB_LOCAL };
	}
	return object->symbol_count ? NULL : damaged();
}

static struct error *read_relocations(struct object *object, const struct section *table)
{
	size_t size = table->type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
	for (uint64_t at = 0; table->data && at + size <= table->size; at += size) {
		Elf64_Rela entry = { 0 };
		memcpy(&entry, table->data + at, size);
		if (ELF64_R_SYM(entry.r_info) >= object->symbol_count ||
		    entry.r_offset >= object->sections[table->owner].size)
			return damaged();
		*APPEND(object->relocations, object->relocation_count) =
			(struct relocation){ table->owner,
					     ELF64_R_TYPE(entry.r_info),
					     ELF64_R_SYM(entry.r_info),
					     entry.r_offset,
					     entry.r_addend,
					     table->type == SHT_REL };
	}
	return NULL;
}

struct error *object_open(struct bytes *image, struct object *ret)
{
	GElf_Ehdr header;
	size_t symbol_names = 0;
	*ret = (struct object){ .image = *image };
	*image = (struct bytes){ 0 };
	TRY(cubin_parse(&ret->image, &ret->cubin));
	ret->elf = elf_memory((char *)ret->image.data, ret->image.size);
	ret->linked = gelf_getehdr(ret->elf, &header) && header.e_type == ET_EXEC;
	TRY(read_sections(ret, &symbol_names));
	TRY(read_symbols(ret, symbol_names));
	for (size_t i = 0; i < ret->section_count; i++)
		if (ret->sections[i].type == SHT_REL || ret->sections[i].type == SHT_RELA)
			TRY(read_relocations(ret, &ret->sections[i]));
	return NULL;
}

void object_free(struct object *object)
{
	if (object->elf)
		elf_end(object->elf);
	cubin_free(&object->cubin);
	bytes_free(&object->image);
	free(object->sections);
	free(object->symbols);
	free(object->relocations);
	*object = (struct object){ 0 };
}

uint32_t object_section(const struct object *object, const char *prefix, uint32_t owner)
{
	for (uint32_t i = 1; i < object->section_count; i++)
		if ((!owner || object->sections[i].owner == owner) &&
		    starts_with(object->sections[i].name, prefix))
			return i;
	return 0;
}

static bool is_defined(const struct symbol *symbol)
{
	return symbol->section && symbol->kind != SYMBOL_OTHER;
}

static uint32_t find_requalified(const struct object *object, const char *mangled)
{
	autofree char *name = stable_name(mangled);
	autofree char *bare = bare_name(name);
	uint32_t found = 0;
	for (uint32_t i = 1; strchr(name, '(') && i < object->symbol_count; i++) {
		const struct symbol *symbol = &object->symbols[i];
		if (!symbol->section || symbol->kind != SYMBOL_KERNEL ||
		    !strstr(symbol->name, bare))
			continue;
		autofree char *other = stable_name(symbol->name);
		if (signature_match_of(name, other) != SAME_BUT_QUALIFIERS)
			continue;
		if (found)
			return 0;
		found = i;
	}
	return found;
}

uint32_t object_symbol(const struct object *object, const char *name)
{
	enum name_match best = NAMES_DIFFER;
	uint32_t found = 0;
	for (uint32_t i = 1; i < object->symbol_count; i++)
		if (is_defined(&object->symbols[i]) && !strcmp(object->symbols[i].name, name))
			return i;
	for (uint32_t i = 1; i < object->symbol_count; i++) {
		const struct symbol *symbol = &object->symbols[i];
		enum name_match match =
			is_defined(symbol) ? name_match_of(symbol->name, name) : NAMES_DIFFER;
		if (match > best) {
			best = match;
			found = i;
		}
	}
	return found ? found : find_requalified(object, name);
}

uint32_t object_section_of(const struct object *object, const char *name)
{
	return object->symbol_count ? object->symbols[object_symbol(object, name)].section : 0;
}

const struct cubin_function *object_function(const struct object *object, const char *name)
{
	return cubin_find(&object->cubin, object->symbols[object_symbol(object, name)].name);
}

const struct relocation *object_relocation(const struct object *object, uint32_t section,
					   uint64_t offset)
{
	for (size_t i = 0; section && i < object->relocation_count; i++)
		if (object->relocations[i].section == section &&
		    object->relocations[i].offset == offset)
			return &object->relocations[i];
	return NULL;
}

const uint8_t *object_value(const struct object *object, const struct symbol *variable)
{
	const struct section *section = &object->sections[variable->section];
	return section->data && variable->value <= section->size &&
			       variable->size <= section->size - variable->value
		       ? section->data + variable->value
		       : NULL;
}

bool is_stand_in(const struct section *code)
{
	return code->is_code && code->size >= sizeof(word_t) &&
	       word_opcode(word_load(code->data)) == OPCODE_TRAP &&
	       word_get(word_load(code->data), GUARD_AT, 4) == GUARD_ALWAYS;
}

bool is_constant(const struct object *object, const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_VARIABLE &&
	       starts_with(object->sections[symbol->section].name, ".nv.constant3");
}

bool symbol_is_in_memory(const struct object *object, const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_VARIABLE &&
	       (is_constant(object, symbol) ||
		starts_with(object->sections[symbol->section].name, ".nv.global"));
}

bool object_relocates(const struct object *object, uint32_t section, uint64_t offset, uint64_t size)
{
	for (size_t i = 0; i < object->relocation_count; i++)
		if (object->relocations[i].section == section &&
		    object->relocations[i].offset - offset < size)
			return true;
	return false;
}
