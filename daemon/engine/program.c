#include "engine/program.h"

#include "base/cancel.h"
#include "cubin/encode.h"
#include "cubin/relocation.h"

void program_free(struct program *program)
{
	/*
	 * Close the journal first: the daemon owns it only while the backend has its claim on the
	 * process.
	 */
	journal_close(program->journal, &program->patches);
	if (program->backend)
		program->backend->ops->destroy(program->backend);
	catalog_free(&program->catalog);
	patch_list_free(&program->patches);
	*program = (struct program){ 0 };
}

struct error *program_record(struct program *program, struct patch *patch)
{
	struct patch_list *patches = &program->patches;
	TRY(cancel_check());
	patch->id = patches->last_id + 1;
	TRY(journal_add(program->journal, patches, patch));
	patches->last_id = patch->id;
	patches->elaborate |= patch_is_elaborate(patch);
	patches->waits_changed |= patch->wait != NULL;
	*APPEND(patches->items, patches->count) = *patch;
	*patch = (struct patch){ 0 };
	return NULL;
}

void program_note_state(struct program *program, struct patch *patch, enum patch_state state)
{
	patch_list_set_state(&program->patches, patch, state);
	journal_set_state(program->journal, patch);
}

void program_note_gone(struct program *program, struct patch *patch, struct range *range)
{
	range->gone = true;
	journal_set_gone(program->journal, patch, range);
}

/* Whether the code has the range's bytes; for a patch that may be torn, any of them. */
static bool is_present(const struct patch *patch, const struct range *range, const uint8_t *code)
{
	code += range->offset;
	if (patch->bindings[range->binding].state == PATCH_APPLIED)
		return !memcmp(code, range->after, range->size);
	for (uint64_t i = 0; i < range->size; i++)
		if (code[i] != range->after[i] && code[i] != range->before[i])
			return false;
	return memcmp(code, range->before, range->size) != 0;
}

struct absence {
	struct patch *patch;
	struct range *range;
};

/*
 * Undoes the patches in a copy of the resident code, newest first, and lists the ranges that the
 * code does not contain.
 */
static size_t peel(const struct program *program, const struct function *function, uint8_t *code,
		   struct absence **ret)
{
	/* Patches that cancel out leave no trace by which to tell a module from its reloaded twin.
	 */
	bool pristine = !memcmp(code, function->loaded, function->elf.size);
	size_t count = 0;
	for (size_t i = program->patches.count; i--;) {
		struct patch *patch = &program->patches.items[i];
		for (struct range *range = NULL; patch_next_range(patch, &range);) {
			if (!range_is_in(range, function) || !range->size)
				continue;
			if (is_present(patch, range, code) &&
			    !(pristine && range->site.module_id != function->module->info.id))
				memcpy(code + range->offset, range->before, range->size);
			else
				*APPEND(*ret, count) = (struct absence){ patch, range };
		}
	}
	return count;
}

bool function_is_as_loaded_at(const struct function *function, const uint8_t *code, uint64_t offset)
{
	word_t loaded = word_load(function->loaded + offset), resident = word_load(code + offset);
	return loaded == resident || word_is_rewritten_fence(loaded, resident);
}

static uint64_t count_differences(const struct function *function, const uint8_t *code)
{
	uint64_t count = 0;
	for (uint64_t at = 0; at < function->elf.size; at += INSTRUCTION_SIZE)
		count += !function_is_as_loaded_at(function, code, at);
	return count;
}

/*
 * Fails if more than half of the function's instructions differ from the code as loaded, with no
 * patch to explain them. Some differences are allowed, since another tool or a lost journal may
 * have left them.
 */
static struct error *prove(struct function *function, uint64_t unexplained)
{
	if (2 * unexplained <= function->elf.size / INSTRUCTION_SIZE)
		return NULL;
	return error_new(ERR_ROUTE,
			 "most of what the driver returns for %s is neither its loaded code nor a "
			 "known patch, so "
			 "nothing is written there; run cudaliv doctor --self-test",
			 function_demangled(function));
}

/*
 * The driver's image lacks the addresses that the driver has put into the code of -rdc modules, and
 * shows wrong addresses in calls. A CODE_AS_LOADED read has the right addresses, so this copies
 * them into function->loaded.
 */
static struct error *learn_addresses(struct program *program, struct function *function)
{
	struct code_unit unit = function_unit(function);
	autofree uint8_t *code = xrealloc(NULL, unit.size);
	TRY(program->backend->ops->read(program->backend, &unit, CODE_AS_LOADED, code));
	/*
	 * Cache the digest before the code changes: journals know a function by the digest of its
	 * image.
	 */
	function_digest(function);
	for (uint64_t at = 0; at < unit.size; at += INSTRUCTION_SIZE)
		if (!function_is_as_loaded_at(function, code, at))
			memcpy(function->loaded + at, code + at, INSTRUCTION_SIZE);
	return NULL;
}

/*
 * Like learn_addresses(), but takes the addresses from the resident code, for a backend that cannot
 * read the code as loaded.
 */
static void copy_addresses(const struct program *program, struct function *function,
			   const uint8_t *code)
{
	autofree uint8_t *unpatched = xmemdup(code, function->elf.size);
	autofree struct absence *absent = NULL;
	peel(program, function, unpatched, &absent);
	relocations_copy(&function->elf, unpatched, function->loaded);
}

static struct error *recognise(struct program *program, struct function *function,
			       const uint8_t *code)
{
	size_t size = function->elf.size;
	if (function->known && !memcmp(code, function->known, size))
		return NULL;
	if (!function->known && program->backend->lists_placements)
		copy_addresses(program, function, code);
	else if (!function->known && count_differences(function, code))
		TRY(learn_addresses(program, function));
	autofree uint8_t *unpatched = xmemdup(code, size);
	autofree struct absence *absent = NULL;
	size_t count = peel(program, function, unpatched, &absent);
	TRY(prove(function, count_differences(function, unpatched)));
	for (size_t i = 0; i < count; i++)
		program_note_gone(program, absent[i].patch, absent[i].range);
	free(function->known);
	function->known = xmemdup(code, size);
	return NULL;
}

struct error *program_read(struct program *program, struct function *function,
			   enum code_source source, uint8_t **ret)
{
	TRY(function_require_loaded(function));
	struct code_unit unit = function_unit(function);
	autofree uint8_t *code = xrealloc(NULL, unit.size);
	bool from_image = source == CODE_AS_LOADED && program->backend->lists_placements;
	if (from_image)
		source = CODE_RESIDENT;
	if (!from_image || (function->elf.relocation_count && !function->known)) {
		TRY(program->backend->ops->read(program->backend, &unit, source, code));
		if (source != CODE_AS_LOADED)
			TRY(recognise(program, function, code));
	}
	if (from_image)
		memcpy(code, function->loaded, unit.size);
	*ret = TAKE(code);
	return NULL;
}

struct error *program_copy_image(struct program *program, const struct module *module,
				 struct bytes *ret)
{
	struct bytes image;
	TRY(program->backend->ops->image(program->backend, module->info.serial, false, &image));
	*ret = bytes_copy(image.data, image.size);
	return NULL;
}

bool program_has_patched(const struct program *program, const struct function *function)
{
	return function->loaded && patch_list_near(&program->patches, function->elf.address);
}
