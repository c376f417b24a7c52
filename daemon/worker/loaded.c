#include "worker/loaded.h"

#include <elf.h>

#include "base/procfs.h"

enum { MOST_SEGMENTS = 32, GNU_HASH_TABLE = DT_NUM, DYNAMIC_VALUES };

struct layout {
	uint64_t base;
	size_t count; /* 0 if the process has no such library */
	Elf64_Phdr segments[MOST_SEGMENTS];
};

bool loaded_find(const struct process *process, const char *library, uint64_t *base, char **path)
{
	return maps_find_library(process->maps, library, base, path) ||
	       proc_find_library(process->pid, library, base, path);
}

static struct layout read_layout(const struct process *process, const char *library)
{
	struct layout layout = { 0 };
	Elf64_Ehdr header;
	if (loaded_find(process, library, &layout.base, NULL) &&
	    process_read(process, layout.base, &header, sizeof header) &&
	    header.e_phnum <= MOST_SEGMENTS &&
	    process_read(process, layout.base + header.e_phoff, layout.segments,
			 header.e_phnum * sizeof *layout.segments))
		layout.count = header.e_phnum;
	return layout;
}

struct data_segment loaded_data(const struct process *process, const char *library)
{
	struct layout layout = read_layout(process, library);
	struct data_segment data = { 0 };
	for (size_t i = 0; i < layout.count; i++) {
		const Elf64_Phdr *segment = &layout.segments[i];
		uint64_t start = layout.base + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			data = (struct data_segment){ data.start ? data.start : start,
						      start + segment->p_filesz,
						      start + segment->p_memsz };
	}
	return data;
}

/* Reads the dynamic section's values by tag. glibc has already added the base to the addresses. */
static void read_dynamic(const struct process *process, const struct layout *layout,
			 uint64_t values[DYNAMIC_VALUES])
{
	for (size_t i = 0; i < layout->count; i++) {
		const Elf64_Phdr *segment = &layout->segments[i];
		uint64_t start = layout->base + segment->p_vaddr;
		Elf64_Dyn entry;
		for (uint64_t at = start;
		     segment->p_type == PT_DYNAMIC && at < start + segment->p_memsz &&
		     process_read(process, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
		     at += sizeof entry)
			if ((uint64_t)entry.d_tag < DT_NUM)
				values[entry.d_tag] = entry.d_un.d_val;
			else if (entry.d_tag == DT_GNU_HASH)
				values[GNU_HASH_TABLE] = entry.d_un.d_ptr;
	}
}

static bool symbol_is(const struct process *process, const uint64_t dynamic[DYNAMIC_VALUES],
		      uint64_t index, const char *name, Elf64_Sym *symbol)
{
	size_t size = strlen(name) + 1;
	autofree char *own = xrealloc(NULL, size);
	return process_read(process, dynamic[DT_SYMTAB] + index * sizeof *symbol, symbol,
			    sizeof *symbol) &&
	       process_read(process, dynamic[DT_STRTAB] + symbol->st_name, own, size) &&
	       !memcmp(own, name, size);
}

uint64_t loaded_import_slot(const struct process *process, const char *library,
			    const char *function)
{
	struct layout layout = read_layout(process, library);
	uint64_t dynamic[DYNAMIC_VALUES] = { 0 };
	read_dynamic(process, &layout, dynamic);
	Elf64_Rela relocation;
	Elf64_Sym symbol;
	for (uint64_t at = dynamic[DT_JMPREL];
	     at < dynamic[DT_JMPREL] + dynamic[DT_PLTRELSZ] &&
	     process_read(process, at, &relocation, sizeof relocation);
	     at += sizeof relocation)
		if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_JUMP_SLOT &&
		    symbol_is(process, dynamic, ELF64_R_SYM(relocation.r_info), function, &symbol))
			return layout.base + relocation.r_offset;
	return 0;
}

uint64_t loaded_export(const struct process *process, const char *library, const char *function)
{
	struct layout layout = read_layout(process, library);
	uint64_t dynamic[DYNAMIC_VALUES] = { 0 };
	struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
	} table;
	uint32_t hash = 5381, index;
	Elf64_Sym symbol;
	read_dynamic(process, &layout, dynamic);
	if (!process_read(process, dynamic[GNU_HASH_TABLE], &table, sizeof table) || !table.buckets)
		return 0;
	for (const char *letter = function; *letter; letter++)
		hash = hash * 33 + (uint8_t)*letter;
	uint64_t buckets =
		dynamic[GNU_HASH_TABLE] + sizeof table + table.filter_words * sizeof(uint64_t);
	uint64_t chain = buckets + table.buckets * sizeof hash;
	if (!process_read(process, buckets + hash % table.buckets * sizeof hash, &index,
			  sizeof index))
		return 0;
	/* The lowest bit of a hash in the chain marks the bucket's last symbol. */
	for (hash = 0; index >= table.first_symbol && !(hash & 1) &&
		       process_read(process, chain + (index - table.first_symbol) * sizeof hash,
				    &hash, sizeof hash);
	     index++)
		if (symbol_is(process, dynamic, index, function, &symbol) &&
		    ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
			return layout.base + symbol.st_value;
	return 0;
}

uint64_t loaded_libc_code(const struct process *process, const uint8_t *code, size_t size)
{
	autofree char *maps = xstrdup(process->maps);
	struct mapping mapping;
	for (char *cursor = maps; proc_next_mapping(&cursor, &mapping);) {
		if (!mapping.executable ||
		    !(strstr(mapping.path, "/libc.so") || strstr(mapping.path, "/libc-2.")))
			continue;
		size_t length = mapping.end - mapping.start;
		autofree uint8_t *text = xrealloc(NULL, length);
		const uint8_t *at = process_read(process, mapping.start, text, length)
					    ? memmem(text, length, code, size)
					    : NULL;
		if (at)
			return mapping.start + (uint64_t)(at - text);
	}
	return 0;
}
