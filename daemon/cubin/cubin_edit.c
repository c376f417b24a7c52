/* The file is spliced rather than laid out anew, so that all that is not understood stays as it is.
 */
#include "cubin/cubin_edit.h"

#include <elf.h>
#include <inttypes.h>

#include "cubin/cubin.h"
#include "wire/code.h"

enum { SHT_CUDA_INFO = SHT_LOPROC, LARGEST_ALIGNMENT = 1 << 16 };

/* The attributes of .nv.info, up to those of CUDA 13.5. */
enum {

	ANNOTATIONS = 0x55,
	SPILL_ANNOTATION = 1,
	LAST_KNOWN_ATTRIBUTE = 0x6d
};

/*
 * For an attribute that lists instructions: the size of an entry, which starts with an offset. An
 * OPAQUE attribute holds offsets in another way, and an UNKNOWN attribute may hold some. The rest
 * hold none.
 */
enum { NO_OFFSETS, OPAQUE, UNKNOWN };
static const uint8_t entry_sizes[LAST_KNOWN_ATTRIBUTE + 1] = {
	[0x03] = OPAQUE, /* JUMPTABLE_RELOCS */
	[0x14] = OPAQUE, /* BINDLESS_IMAGE_OFFSETS */
	[0x1c] = 4,	 /* EXIT_INSTR_OFFSETS */
	[0x1d] = 4,	 /* S2RCTAID_INSTR_OFFSETS */
	[0x25] = 4,	 /* LD_CACHEMOD_INSTR_OFFSETS */
	[0x27] = 4,	 /* ATOM_SYS_INSTR_OFFSETS */
	[0x28] = 4,	 /* COOP_GROUP_INSTR_OFFSETS */
	[0x2d] = 4,	 /* ATOMF16_EMUL_INSTR_OFFSETS */
	[0x2e] = 8,	 /* ATOM16_EMUL_INSTR_REG_MAP */
	[0x31] = 4,	 /* INT_WARP_WIDE_INSTR_OFFSETS */
	[0x34] = OPAQUE, /* INDIRECT_BRANCH_TARGETS */
	[0x39] = 16,	 /* MBARRIER_INSTR_OFFSETS */
	[0x3a] = OPAQUE, /* COROUTINE_RESUME_ID_OFFSETS */
	[0x40] = OPAQUE, /* INSTR_REG_MAP */
	[0x44] = 8,	 /* UNUSED_LOAD_BYTE_OFFSET */
	[0x46] = 4,	 /* SYSCALL_OFFSETS */
	[0x47] = 4,	 /* SW_WAR_MEMBAR_SYS_INSTR_OFFSETS */
	/* ANNOTATIONS is understood only if all its entries are spills. */
	[ANNOTATIONS] = UNKNOWN,
	[0x56] = UNKNOWN,
	[0x57] = 4, /* STACK_CANARY_TRAP_OFFSETS */
	[0x59] = 4, /* LOCAL_CTA_ASYNC_STORE_OFFSETS */
	[0x60] = UNKNOWN,
	[0x63] = UNKNOWN,
	[0x65] = 4, /* IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS */
	[0x67] = UNKNOWN,
	[0x6a] = OPAQUE,  /* RT_LIVESTATE_SASS_MAP */
	[0x6c] = UNKNOWN, /* INSTR_OFFSETS */
};

struct edit {
	uint8_t *data;
	Elf64_Ehdr header;
	Elf64_Shdr *sections; /* a copy */
	size_t section_count, index;
	Elf64_Shdr symbols;
	uint64_t old_size, new_size;
	const struct destination *destinations;
	bool dry_run, pinned;
};

static void edit_free(struct edit *edit)
{
	free(edit->sections);
}

static struct error *edit_open(const struct bytes *image, const char *function, struct edit *edit)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(cubin_parse(image, &cubin));
	edit->data = image->data;
	memcpy(&edit->header, image->data, sizeof edit->header);
	edit->section_count = cubin.section_count;
	edit->sections = xmemdup(image->data + edit->header.e_shoff,
				 cubin.section_count * sizeof *edit->sections);
	const struct cubin_function *found = cubin_find(&cubin, function);
	if (found)
		edit->index =
			(found->header_offset - edit->header.e_shoff) / sizeof *edit->sections;
	bool sound = edit->index;
	for (const Elf64_Shdr *section = edit->sections;
	     section < edit->sections + edit->section_count; section++) {
		uint32_t type = section->sh_type;
		if (type == SHT_SYMTAB)
			edit->symbols = *section;
		if (type == SHT_SYMTAB || type == SHT_REL || type == SHT_RELA ||
		    type == SHT_CUDA_INFO)
			sound &= section->sh_offset <= image->size &&
				 section->sh_size <= image->size - section->sh_offset;
	}
	edit->old_size = edit->sections[edit->index].sh_size;
	return sound && edit->symbols.sh_size
		       ? NULL
		       : error_new(ERR_BAD_FORMAT,
				   "the tables of the cubin with %s are damaged; "
				   "build or copy it again",
				   function);
}

static uint64_t entry_of(const struct edit *edit, uint64_t offset)
{
	if (offset >= edit->old_size)
		return offset - edit->old_size + edit->new_size;
	return edit->destinations[offset / INSTRUCTION_SIZE].entry + offset % INSTRUCTION_SIZE;
}

static uint64_t own_of(const struct edit *edit, uint64_t offset)
{
	if (offset >= edit->old_size)
		return offset;
	return edit->destinations[offset / INSTRUCTION_SIZE].own + offset % INSTRUCTION_SIZE;
}

static bool read_own_symbol(const struct edit *edit, uint64_t index, Elf64_Sym *ret)
{
	if (index >= edit->symbols.sh_size / sizeof *ret)
		return false;
	memcpy(ret, edit->data + edit->symbols.sh_offset + index * sizeof *ret, sizeof *ret);
	return ret->st_shndx == edit->index;
}

static void correct_symbols(const struct edit *edit)
{
	Elf64_Sym symbol;
	for (size_t i = 0; i < edit->symbols.sh_size / sizeof symbol; i++) {
		if (!read_own_symbol(edit, i, &symbol))
			continue;
		uint64_t end = entry_of(edit, symbol.st_value + symbol.st_size);
		symbol.st_value = entry_of(edit, symbol.st_value);
		symbol.st_size = end - symbol.st_value;
		memcpy(edit->data + edit->symbols.sh_offset + i * sizeof symbol, &symbol,
		       sizeof symbol);
	}
}

static struct error *correct_relocations(struct edit *edit, const Elf64_Shdr *table)
{
	size_t size = table->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
	bool in_code = table->sh_info == edit->index;
	bool is_loaded = table->sh_info < edit->section_count &&
			 edit->sections[table->sh_info].sh_flags & SHF_ALLOC;
	for (uint64_t at = table->sh_offset; at + size <= table->sh_offset + table->sh_size;
	     at += size) {
		Elf64_Rela entry = { 0 };
		Elf64_Sym symbol;
		memcpy(&entry, edit->data + at, size);
		if (in_code && entry.r_offset < edit->old_size &&
		    edit->destinations[entry.r_offset / INSTRUCTION_SIZE].changed)
			return error_new(
				ERR_UNSAFE,
				"the loader puts an address into the instruction at +0x%" PRIx64
				", which would spoil its change; revert the change to that "
				"instruction",
				entry.r_offset / INSTRUCTION_SIZE * INSTRUCTION_SIZE);
		if (in_code)
			entry.r_offset = own_of(edit, entry.r_offset);
		if (read_own_symbol(edit, ELF64_R_SYM(entry.r_info), &symbol)) {
			/* An SHT_REL relocation keeps its addend in the bits that it relocates. */
			edit->pinned |= is_loaded && table->sh_type == SHT_REL;
			entry.r_addend =
				(int64_t)(entry_of(edit,
						   symbol.st_value + (uint64_t)entry.r_addend) -
					  entry_of(edit, symbol.st_value));
		}
		if (!edit->dry_run)
			memcpy(edit->data + at, &entry, size);
	}
	return NULL;
}

static uint32_t number_at(const uint8_t *place)
{
	uint32_t number;
	memcpy(&number, place, sizeof number);
	return number;
}

/* Each entry of `step` bytes has an offset `at` bytes into it. */
static void correct_list(const struct edit *edit, struct bytes list, size_t step, size_t at)
{
	for (size_t entry = 0; !edit->dry_run && entry + step <= list.size; entry += step) {
		uint32_t offset = (uint32_t)own_of(edit, number_at(list.data + entry + at));
		memcpy(list.data + entry + at, &offset, sizeof offset);
	}
}

/* An annotation is a kind followed by its data. A spill's data is the instruction's offset. */
static bool lists_only_spills(struct bytes list)
{
	for (size_t entry = 0; entry + 8 <= list.size; entry += 8)
		if (number_at(list.data + entry) != SPILL_ANNOTATION)
			return false;
	return list.size % 8 == 0;
}

/* Any number in an unknown attribute may be an offset, if an instruction starts there. */
static struct error *check_unknown(struct edit *edit, uint8_t attribute, struct bytes data)
{
	for (size_t at = 0; at + sizeof(uint32_t) <= data.size; at += sizeof(uint32_t)) {
		uint32_t offset = number_at(data.data + at);
		if (offset % INSTRUCTION_SIZE || offset >= edit->old_size ||
		    (own_of(edit, offset) == offset && entry_of(edit, offset) == offset))
			continue;
		edit->pinned = true;
		/* Zero is a common value, and a kernel's first instruction is seldom listed. */
		if (offset && !edit->dry_run)
			return error_new(
				ERR_UNSAFE,
				"its attribute %#x, which cudalive does not know, may name the "
				"instruction at +%#x, and inserted lines displace that; insert "
				"them at another place",
				attribute, offset);
	}
	return NULL;
}

static struct error *correct_attribute(struct edit *edit, uint8_t attribute, struct bytes data)
{
	size_t step = attribute > LAST_KNOWN_ATTRIBUTE ? UNKNOWN : entry_sizes[attribute];
	if (attribute == ANNOTATIONS && lists_only_spills(data))
		correct_list(edit, data, 8, 4);
	else if (step == UNKNOWN)
		return check_unknown(edit, attribute, data);
	else if (step == OPAQUE)
		edit->pinned |= data.size != 0;
	else if (step != NO_OFFSETS)
		correct_list(edit, data, step, 0);
	return NULL;
}

/* In the module's own section, a record about one function starts with that function's symbol. */
static struct error *correct_attributes(struct edit *edit, const Elf64_Shdr *section)
{
	uint8_t *info = edit->data + section->sh_offset;
	for (struct info_record record = { 0 };
	     info_next(info, section->sh_size, &record) && record.whole;) {
		struct bytes data = { info + record.offset, record.length };
		Elf64_Sym symbol;
		if (section->sh_info)
			TRY(correct_attribute(edit, record.attribute, data));
		else if (record.attribute > LAST_KNOWN_ATTRIBUTE && data.size > sizeof(uint32_t) &&
			 read_own_symbol(edit, number_at(data.data), &symbol))
			TRY(check_unknown(edit, record.attribute,
					  (struct bytes){ data.data + sizeof(uint32_t),
							  data.size - sizeof(uint32_t) }));
	}
	return NULL;
}

static struct error *correct_tables(struct edit *edit)
{
	for (const Elf64_Shdr *section = edit->sections;
	     section < edit->sections + edit->section_count; section++) {
		if (section->sh_type == SHT_REL || section->sh_type == SHT_RELA)
			TRY(correct_relocations(edit, section));
		else if (section->sh_type == SHT_CUDA_INFO &&
			 (!section->sh_info || section->sh_info == edit->index))
			TRY(correct_attributes(edit, section));
	}
	/* Symbols name a section from SHN_LORESERVE on through a second table, SHT_SYMTAB_SHNDX. */
	edit->pinned |= edit->index >= SHN_LORESERVE;
	return NULL;
}

struct error *cubin_pins_code(const struct bytes *image, const char *function,
			      const struct destination *destinations, bool *ret)
{
	CLEANUP(edit_free) struct edit edit = { .destinations = destinations, .dry_run = true };
	TRY(edit_open(image, function, &edit));
	TRY(correct_tables(&edit));
	*ret = edit.pinned;
	return NULL;
}

/* Opens a gap after the function, of a size that keeps all that follows aligned. */
static void make_room(struct edit *edit, struct bytes *image)
{
	Elf64_Ehdr *header = &edit->header;
	uint64_t cut = edit->sections[edit->index].sh_offset + edit->old_size,
		 gap = edit->new_size - edit->old_size;
	for (size_t i = 0; i < edit->section_count; i++) {
		uint64_t alignment = edit->sections[i].sh_addralign;
		if (edit->sections[i].sh_offset >= cut && alignment &&
		    alignment <= LARGEST_ALIGNMENT)
			gap += -gap % alignment;
	}
	image->data = xrealloc(image->data, image->size + gap);
	memmove(image->data + cut + gap, image->data + cut, image->size - cut);
	memset(image->data + cut, 0, gap);
	image->size += gap;
	header->e_shoff += header->e_shoff >= cut ? gap : 0;
	header->e_phoff += header->e_phoff >= cut ? gap : 0;
	for (size_t i = 0; i < edit->section_count; i++)
		edit->sections[i].sh_offset += edit->sections[i].sh_offset >= cut ? gap : 0;
	edit->sections[edit->index].sh_size = edit->new_size;
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		uint8_t *place = image->data + header->e_phoff + i * sizeof segment;
		memcpy(&segment, place, sizeof segment);
		if (segment.p_offset >= cut) {
			segment.p_offset += gap;
		} else if (segment.p_offset + segment.p_filesz >= cut) {
			segment.p_filesz += gap;
			segment.p_memsz += gap;
		}
		memcpy(place, &segment, sizeof segment);
	}
	memcpy(image->data, header, sizeof *header);
	memcpy(image->data + header->e_shoff, edit->sections,
	       edit->section_count * sizeof *edit->sections);
}

struct error *cubin_set_code(struct bytes *image, const char *function, const struct bytes *code,
			     const struct destination *destinations)
{
	CLEANUP(edit_free)
	struct edit edit = { .new_size = code->size, .destinations = destinations };
	TRY(edit_open(image, function, &edit));
	TRY(correct_tables(&edit));
	correct_symbols(&edit);
	make_room(&edit, image);
	memcpy(image->data + edit.sections[edit.index].sh_offset, code->data, code->size);
	return NULL;
}
