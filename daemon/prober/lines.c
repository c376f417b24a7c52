#include "prober/lines.h"

#include <inttypes.h>

#include "editor/positions.h"

struct candidate {
	const struct module *module;
	struct bytes image;
};

struct search {
	struct snapshot snapshot;
	char *file;
	uint64_t line, nearest;
	struct function *replaced; /* a redirected kernel whose old code has the line */
	struct candidate *candidates;
	size_t count;
};

bool is_source_line(const char *place)
{
	autofree char *copy = xstrdup(place);
	char *colon = strrchr(copy, ':');
	uint64_t line;
	return colon && colon > copy && colon[-1] != ':' && number_parse(trim(colon + 1), &line);
}

static void search_free(struct search *search)
{
	for (size_t i = 0; i < search->count; i++)
		bytes_free(&search->candidates[i].image);
	free(search->candidates);
	free(search->file);
	snapshot_free(&search->snapshot);
}

static const char *last_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static struct error *find_candidates(struct search *search)
{
	struct program *program = search->snapshot.lock->program;
	const char *name = last_name(search->file);
	TRY(lock_begin(search->snapshot.lock));
	for (size_t i = 0; i < program->catalog.module_count; i++) {
		const struct module *module = program->catalog.modules[i];
		struct bytes image;
		TRY(program->backend->ops->image(program->backend, module->info.serial, false,
						 &image));
		if (cubin_has_lines(&image) &&
		    memmem(image.data, image.size, name, strlen(name) + 1))
			*APPEND(search->candidates, search->count) =
				(struct candidate){ snapshot_add_module(&search->snapshot, module),
						    bytes_copy(image.data, image.size) };
	}
	snapshot_add_patches(&search->snapshot);
	return NULL;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

/* The typed file name must match the end of the path, starting at a path component. */
static bool matches(struct search *search, const char *place)
{
	const char *colon = strrchr(place, ':'),
		   *file = search->file + (starts_with(search->file, "./") ? 2 : 0);
	size_t length = strlen(file), has = (size_t)(colon - place);
	uint64_t line = strtoull(colon + 1, NULL, 10);
	if (has < length || strncmp(colon - length, file, length) != 0 ||
	    (has > length && *(colon - length - 1) != '/'))
		return false;
	if (!search->nearest ||
	    distance(line, search->line) < distance(search->nearest, search->line))
		search->nearest = line;
	return line == search->line;
}

static void take_function(struct search *search, struct function *function,
			  const struct positions *positions, struct line_codes *codes)
{
	struct line_code code = { function->elf.address };
	size_t end = positions->count;
	uint64_t nearest = search->nearest;
	/* The trailing padding is attributed to the last line, so skip it. */
	while (end && word_get(word_load(function->loaded + (end - 1) * INSTRUCTION_SIZE), 0,
			       OPCODE_BITS) == NOP_OPCODE)
		end--;
	for (size_t i = 0; i + 1 < end; i++) {
		bool found = false;
		for (size_t n = 0; n < positions->chains[i].count; n++)
			found |= matches(search, positions->chains[i].items[n]);
		if (found)
			*APPEND(code.offsets, code.count) = i * INSTRUCTION_SIZE;
	}
	if (function->redirect) {
		search->nearest = nearest;
		search->replaced = code.count ? function : search->replaced;
		free(code.offsets);
	} else if (code.count) {
		*APPEND(codes->items, codes->count) = code;
	}
}

static bool is_searched(const struct search *search, const struct function *function)
{
	return function->loaded && !patch_list_strands(&search->snapshot.patches, function);
}

static struct error *take_module(struct search *search, const struct candidate *candidate,
				 struct line_codes *codes)
{
	const struct module *module = candidate->module;
	CLEANUP(words_free) struct words names = { 0 };
	autofree struct positions *all = xcalloc(module->function_count + 1, sizeof *all);
	for (size_t i = 0; i < module->function_count; i++)
		if (is_searched(search, &module->functions[i]))
			words_add(&names, "%s", module->functions[i].elf.name);
	struct error *err = positions_read(&candidate->image, (const char *const *)names.items,
					   names.count, all);
	for (size_t i = 0, listed = 0; i < module->function_count; i++) {
		if (!is_searched(search, &module->functions[i]))
			continue;
		take_function(search, &module->functions[i], &all[listed], codes);
		positions_free(&all[listed++]);
	}
	return err;
}

struct error *line_codes_find(struct program_lock *lock, const char *place, struct line_codes *ret)
{
	autofree char *copy = xstrdup(place);
	CLEANUP(search_free) struct search search = { { lock } };
	char *colon = strrchr(copy, ':');
	*colon = 0;
	number_parse(trim(colon + 1), &search.line);
	search.file = xstrdup(trim(copy));
	TRY(find_candidates(&search));
	lock_release(lock);
	for (size_t i = 0; i < search.count; i++)
		TRY(take_module(&search, &search.candidates[i], ret));
	if (ret->count)
		return NULL;
	if (search.replaced && !search.nearest)
		return error_new(
			ERR_OVERLAP,
			"%s is in the old code of %s, which has been replaced and no longer "
			"runs; give a line of the new code, which needs -lineinfo too",
			place, function_demangled(search.replaced));
	if (search.nearest)
		return error_new(ERR_NO_KERNEL,
				 "no loaded kernel has code for %s; the nearest line that has is "
				 "%s:%" PRIu64,
				 place, search.file, search.nearest);
	return error_new(ERR_NO_KERNEL,
			 "no loaded kernel has line information for %s; build it with -lineinfo, "
			 "or give a place such as scale+0x120 from cudaliv disasm",
			 search.file);
}

void line_codes_free(struct line_codes *codes)
{
	for (size_t i = 0; i < codes->count; i++)
		free(codes->items[i].offsets);
	free(codes->items);
}
