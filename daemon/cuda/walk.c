#include "cuda/walk.h"

#include <elf.h>
#include <sys/uio.h>

enum { MOST_CONTEXTS = 4096, MOST_FUNCTIONS = 1 << 20, LONGEST_NAME = 1 << 20, PAGE = 4096 };

bool walk_read(const struct walk *walk, uint64_t address, void *bytes, size_t size)
{
	struct iovec own = { bytes, size }, theirs = { (void *)address, size };
	return process_vm_readv(walk->pid, &own, 1, &theirs, 1, 0) == (ssize_t)size;
}

uint64_t walk_word(const struct walk *walk, uint64_t address)
{
	uint64_t word;
	return walk_read(walk, address, &word, sizeof word) ? word : 0;
}

bool walk_gather(const struct walk *walk, const uint64_t *addresses, size_t count, uint64_t *ret)
{
	struct iovec theirs[UIO_MAXIOV];
	for (size_t done = 0; done < count; done += UIO_MAXIOV) {
		size_t part = MIN(count - done, UIO_MAXIOV);
		struct iovec own = { ret + done, part * sizeof *ret };
		for (size_t i = 0; i < part; i++)
			theirs[i] = (struct iovec){ (void *)addresses[done + i], sizeof *ret };
		if (process_vm_readv(walk->pid, &own, 1, theirs, part, 0) != (ssize_t)own.iov_len)
			return false;
	}
	return true;
}

char *walk_text(const struct walk *walk, uint64_t address)
{
	autofree char *text = NULL;
	for (size_t size = 0, part; size < LONGEST_NAME; size += part) {
		part = PAGE - (address + size) % PAGE;
		text = xrealloc(text, size + part);
		if (!walk_read(walk, address + size, text + size, part))
			break;
		if (memchr(text + size, 0, part))
			return xstrdup(text);
	}
	return NULL;
}

static struct error *broken(const char *list)
{
	return error_new(ERR_BUSY, "the driver's list of %s is not whole", list);
}

struct error *walk_contexts(const struct walk *walk, uint64_t **ret, size_t *count)
{
	uint64_t link = walk->libcuda + walk->layout.newest_context, context;
	while (walk_read(walk, link, &context, sizeof context) && *count < MOST_CONTEXTS) {
		if (!context)
			return NULL;
		*APPEND(*ret, *count) = context;
		link = context + walk->layout.context.older;
	}
	return broken("contexts");
}

static void find_image(const struct walk *walk, uint64_t elf, struct walked_module *module)
{
	uint64_t places[] = { elf + walk->layout.elf.image, elf + walk->layout.elf.size }, seen[2];
	Elf64_Ehdr header;
	if (walk_gather(walk, places, ARRAY_SIZE(places), seen) &&
	    walk_read(walk, seen[0], &header, sizeof header) &&
	    !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_CUDA &&
	    seen[1] <= UINT32_MAX) {
		module->image = seen[0];
		module->image_size = seen[1];
	}
}

struct error *walk_modules(const struct walk *walk, uint64_t context, struct walked_module **ret,
			   size_t *count)
{
	enum { OLDER, CONTEXT, ELF, NUMBER, MARKS };
	const __typeof__(walk->layout.module) *at = &walk->layout.module;
	uint64_t module, newer_number = UINT64_MAX;
	if (!walk_read(walk, context + walk->layout.context.newest_module, &module, sizeof module))
		return broken("modules");
	while (module) {
		uint64_t seen[MARKS + MOST_OWNER_MARKS];
		uint64_t places[MARKS + MOST_OWNER_MARKS] = { module + at->older,
							      module + at->context,
							      module + at->elf,
							      module + at->number };
		for (size_t i = 0; i < at->mark_count; i++)
			places[MARKS + i] = module + at->marks[i].offset;
		/* Memory that has been freed and used again shows as a number out of order. */
		if (!walk_gather(walk, places, MARKS + at->mark_count, seen) ||
		    seen[CONTEXT] != context || (uint32_t)seen[NUMBER] >= newer_number)
			return broken("modules");
		newer_number = (uint32_t)seen[NUMBER];
		bool is_programs = !at->mark_count;
		for (size_t i = 0; i < at->mark_count; i++)
			is_programs |= (uint32_t)seen[MARKS + i] == at->marks[i].value;
		if (is_programs) {
			struct walked_module *found = APPEND(*ret, *count);
			*found = (struct walked_module){ module, context,
							 .number = (uint32_t)newer_number };
			find_image(walk, seen[ELF], found);
		}
		module = seen[OLDER];
	}
	return NULL;
}

struct error *walk_functions(const struct walk *walk, uint64_t module, uint64_t **ret,
			     size_t *count)
{
	const struct layout *layout = &walk->layout;
	uint64_t function;
	if (!walk_read(walk, module + layout->module.first_function, &function, sizeof function))
		return broken("functions");
	while (function) {
		uint64_t seen[2], places[] = { function + layout->function.next,
					       function + layout->function.module };
		if (!walk_gather(walk, places, ARRAY_SIZE(places), seen) || seen[1] != module ||
		    *count >= MOST_FUNCTIONS)
			return broken("functions");
		*APPEND(*ret, *count) = function;
		function = seen[0];
	}
	return NULL;
}

uint64_t walk_capture_count(const struct walk *walk, uint64_t context)
{
	return walk_word(walk, context + walk->layout.context.streams) +
	       walk->layout.context.capture_count;
}
