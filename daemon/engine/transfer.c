#include "engine/transfer.h"

#include "engine/patchset.h"
#include "engine/rebase.h"
#include "engine/wait.h"

/*
 * Whether the patch is a chosen edit. Probes and temporary patches belong to one process, so they
 * are never exported.
 */
static bool is_chosen_change(const struct patch *patch, const struct id_list *chosen)
{
	return !patch->replacement && !patch->probe && !patch->temporary &&
	       id_list_has(chosen, patch->id);
}

/* For each instruction, what the oldest chosen patch found and what the newest left. */
static void flatten(const struct patch_list *patches, const struct id_list *chosen,
		    const struct function *function, uint8_t *before, uint8_t *after)
{
	for (size_t i = 0; i < patches->count; i++) {
		const struct patch *older = &patches->items[patches->count - 1 - i],
				   *newer = &patches->items[i];
		for (struct range *range = NULL;
		     is_chosen_change(older, chosen) && patch_next_range(older, &range);)
			if (range_is_in(range, function))
				memcpy(before + range->offset, range->before, range->size);
		for (struct range *range = NULL;
		     is_chosen_change(newer, chosen) && patch_next_range(newer, &range);)
			if (range_is_in(range, function))
				memcpy(after + range->offset, range->after, range->size);
	}
}

static void list_changes(struct patchset_entry *entry, const uint8_t *before, const uint8_t *after)
{
	for (uint64_t start = 0, end; start < entry->size; start = end + INSTRUCTION_SIZE) {
		for (end = start;
		     end < entry->size && memcmp(before + end, after + end, INSTRUCTION_SIZE) != 0;)
			end += INSTRUCTION_SIZE;
		size_t size = end - start;
		if (size)
			*APPEND(entry->changes, entry->change_count) =
				(struct change){ start, bytes_copy(before + start, size),
						 bytes_copy(after + start, size) };
	}
}

static void copy_annexes(struct patchset_entry *entry, const struct patch_list *patches,
			 const struct id_list *chosen, const struct function *function)
{
	autofree struct annex *annexes = NULL;
	size_t count = patch_list_annexes(patches, function, &annexes);
	for (struct annex *annex = annexes; count--; annex++) {
		const struct patch *owner =
			patch_list_at(patches, function->elf.address + annex->address);
		if (owner && !id_list_has(chosen, owner->id))
			continue;
		annex->content.data = xmemdup(annex->content.data, annex->content.size);
		*APPEND(entry->annexes, entry->annex_count) = *annex;
	}
}

static struct error *export_replacement(struct program *program, const struct patch *patch,
					struct patchset *set)
{
	const struct range *range = patch_first_range(patch);
	struct patchset_entry *entry = APPEND(set->entries, set->count);
	*entry = (struct patchset_entry){ xstrdup(range->site.name), range->site.size,
					  .replacement = replacement_copy(patch->replacement),
					  patch->id };
	return function_portable_digest(catalog_at(&program->catalog, range->site.address),
					program->backend, &entry->digest);
}

struct error *patchset_export(struct program *program, const struct id_list *chosen,
			      struct patchset *ret)
{
	TRY(id_list_check(chosen, &program->patches));
	TRY(program_verify(program));
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		struct function *function = program->catalog.functions[i];
		if (!program_has_patched(program, function))
			continue;
		struct patchset_entry entry = { .size = function->elf.size };
		autofree uint8_t *before = xcalloc(entry.size, 1);
		autofree uint8_t *after = xcalloc(entry.size, 1);
		TRY(function_portable_digest(function, program->backend, &entry.digest));
		flatten(&program->patches, chosen, function, before, after);
		list_changes(&entry, before, after);
		if (entry.change_count) {
			entry.name = xstrdup(function->elf.name);
			copy_annexes(&entry, &program->patches, chosen, function);
			*APPEND(ret->entries, ret->count) = entry;
		}
	}
	for (const struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++)
		if (patch->replacement && patch_binding(patch) && id_list_has(chosen, patch->id))
			TRY(export_replacement(program, patch, ret));
	waits_export(&program->patches, chosen, ret);
	if (!ret->count)
		return error_new(ERR_NO_PATCH,
				 "there is no change to export, and probes stay with their "
				 "process; cudaliv patches lists what is in place");
	return NULL;
}

static struct error *put_entry(const struct patchset_entry *given, struct function *function,
			       struct draft *draft)
{
	CLEANUP(patchset_entry_free) struct patchset_entry entry = { 0 };
	struct function_copy *copy;
	TRY(draft_function_copy(draft, function, &copy));
	TRY(rebase_entry(draft->program, copy, given, &entry));
	for (size_t i = 0; i < entry.annex_count; i++)
		*APPEND(copy->foreign, copy->foreign_count) = entry.annexes[i];
	entry.annex_count = 0;
	for (const struct change *change = entry.changes;
	     change < entry.changes + entry.change_count; change++) {
		bool done = change->offset <= entry.size &&
			    change->after.size <= entry.size - change->offset &&
			    !memcmp(copy->wanted + change->offset, change->after.data,
				    change->after.size);
		if (!done)
			TRY(draft_put(draft, (struct location){ function, change->offset },
				      &change->after, &change->before));
	}
	return NULL;
}

/* The functions that have the entry's code, and its name too if `named`. */
static struct error *find_copies(const struct patchset_entry *entry, struct program *program,
				 bool named, struct function ***found, size_t *count)
{
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		struct function *function = program->catalog.functions[i];
		struct digest digest;
		if (function->elf.size != entry->size ||
		    (entry->only && function->elf.address != entry->only) ||
		    (named ? strcmp(function->elf.name, entry->name) != 0 : !function->loaded))
			continue;
		TRY(function_portable_digest(function, program->backend, &digest));
		if (!memcmp(&digest, &entry->digest, sizeof digest))
			*APPEND(*found, *count) = function;
	}
	return NULL;
}

struct error *patchset_find(const struct patchset_entry *entry, struct program *program,
			    struct function ***ret, size_t *loaded)
{
	autofree struct function **found = NULL;
	autofree char *name = demangle(entry->name);
	size_t count = 0;
	TRY(find_copies(entry, program, true, &found, &count));
	/* Names of kernels in anonymous namespaces differ from build to build. */
	if (!count)
		TRY(find_copies(entry, program, false, &found, &count));
	if (!count)
		return error_new(ERR_OTHER_CODE,
				 "the program has no kernel with the code that %s had when the "
				 "patches were made; make them again for this build",
				 name);
	for (size_t i = 0; i < count; i++) {
		if (strcmp(found[i]->elf.name, found[0]->elf.name) != 0)
			return error_new(ERR_AMBIGUOUS,
					 "%s and %s both have the code of %s; put the mangled name "
					 "of one in the file",
					 found[0]->elf.name, found[i]->elf.name, name);
		if (found[i]->loaded)
			*APPEND(*ret, *loaded) = found[i];
	}
	return *loaded ? NULL : function_require_loaded(found[0]);
}

struct error *patchset_draft(const struct patchset *set, struct draft *draft)
{
	for (const struct patchset_entry *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		autofree struct function **copies = NULL;
		size_t count = 0;
		if (!entry->replacement)
			TRY(patchset_find(entry, draft->program, &copies, &count));
		for (size_t i = 0; i < count; i++)
			TRY(put_entry(entry, copies[i], draft));
	}
	return NULL;
}
