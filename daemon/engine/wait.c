#include "engine/wait.h"

#include "engine/command.h"
#include "engine/names.h"
#include "engine/wait_records.h"

#define FOR_ENTRIES(each, in)                                                                      \
	for (const struct patchset_entry *(each) = (in)->entries;                                  \
	     (each) < (in)->entries + (in)->count; (each)++)

/* What is looked for in a function's name. An internal name differs from build to build. */
struct wanted {
	const struct patchset_entry *entry;
	char *part;	 /* of the mangled name */
	char *demangled; /* NULL if only the entry's own mangled name will do */
};

static struct wanted wanted_by(const struct patchset_entry *entry)
{
	if (!entry_is_by_name(entry) && !has_internal_name(entry->name))
		return (struct wanted){ entry, xstrdup(entry->name) };
	char *demangled = demangle(entry->name);
	return (struct wanted){ entry, bare_name(demangled), demangled };
}

static void wanted_free(struct wanted *wanted)
{
	free(wanted->part);
	free(wanted->demangled);
}

static bool is_wanted(const struct wanted *wanted, struct function *function)
{
	const struct patchset_entry *entry = wanted->entry;
	if (!strstr(function->elf.name, wanted->part))
		return false;
	if (entry_is_by_name(entry))
		return function->elf.is_kernel && function_is_named(function, entry->name);
	return wanted->demangled ? !strcmp(function_demangled(function), wanted->demangled)
				 : !strcmp(function->elf.name, entry->name);
}

static bool has_name(const struct patchset_entry *entry, struct function *function)
{
	CLEANUP(wanted_free) struct wanted wanted = wanted_by(entry);
	return is_wanted(&wanted, function);
}

size_t entry_list_namesakes(const struct patchset_entry *entry, const struct catalog *catalog,
			    struct function ***ret)
{
	CLEANUP(wanted_free) struct wanted wanted = wanted_by(entry);
	size_t count = 0;
	for (size_t i = 0; i < catalog->function_count; i++)
		if (is_wanted(&wanted, catalog->functions[i]))
			*APPEND(*ret, count) = catalog->functions[i];
	return count;
}

static struct error *has_code(const struct patchset_entry *entry, struct program *program,
			      const struct function *function, bool *ret)
{
	struct digest digest;
	*ret = entry_is_by_name(entry);
	if (function->elf.size != entry->size)
		return NULL;
	TRY(function_portable_digest(function, program->backend, &digest));
	*ret = !memcmp(&digest, &entry->digest, sizeof digest);
	return NULL;
}

struct copy_id copy_id_of(const struct function *function)
{
	const struct module_info *info = &function->module->info;
	return (struct copy_id){ info->id, info->number, function->elf.address };
}

struct wait_outcome *wait_find_outcome(const struct wait *wait, const struct copy_id *copy)
{
	for (size_t i = 0; i < wait->outcome_count; i++)
		if (!memcmp(&wait->outcomes[i].copy, copy, sizeof *copy))
			return &wait->outcomes[i];
	return NULL;
}

void loaded_copy_free(struct loaded_copy *loaded_copy)
{
	free(loaded_copy->set.entries);
}

static struct function *find_unmet(const struct wait *wait, const struct catalog *catalog)
{
	FOR_ENTRIES (entry, &wait->set) {
		CLEANUP(wanted_free) struct wanted wanted = wanted_by(entry);
		for (size_t i = 0; i < catalog->loaded_count; i++) {
			struct function *function = catalog->loaded[i];
			struct copy_id copy = copy_id_of(function);
			if (!function->module->is_redirects && !wait_find_outcome(wait, &copy) &&
			    is_wanted(&wanted, function))
				return function;
		}
	}
	return NULL;
}

struct error *wait_find_copy(const struct wait *wait, struct program *program,
			     struct loaded_copy *ret)
{
	if (!(ret->function = find_unmet(wait, &program->catalog)))
		return NULL;
	FOR_ENTRIES (entry, &wait->set) {
		bool is_meant = has_name(entry, ret->function);
		if (is_meant)
			TRY(has_code(entry, program, ret->function, &is_meant));
		if (!is_meant)
			continue;
		struct patchset_entry *own = APPEND(ret->set.entries, ret->set.count);
		*own = *entry;
		own->only = ret->function->elf.address;
	}
	return NULL;
}

bool waits_have_unmet(const struct program *program)
{
	for (size_t i = 0; i < program->patches.count; i++) {
		const struct wait *wait = program->patches.items[i].wait;
		if (wait && find_unmet(wait, &program->catalog))
			return true;
	}
	return false;
}

struct wait_outcome loaded_copy_as_outcome(const struct loaded_copy *loaded_copy)
{
	struct wait_outcome outcome = { copy_id_of(loaded_copy->function) };
	if (!loaded_copy->set.count)
		outcome.failure = xasprintf(
			"%s was loaded with other code than the patch was made for, and runs as it "
			"is; unless that is another variant, make the patch again for this build",
			function_demangled(loaded_copy->function));
	return outcome;
}

void wait_note(struct program *program, struct patch *patch, struct wait_outcome outcome)
{
	wait_add_outcome(&program->patches, patch, outcome);
	journal_add_wait_outcome(program->journal, patch, &outcome);
}

void wait_prune(struct wait *wait, const struct catalog *catalog)
{
	size_t kept = 0, latest = SIZE_MAX;
	for (size_t i = 0; i < wait->outcome_count; i++)
		latest = wait->outcomes[i].failure ? i : latest;
	for (size_t i = 0; i < wait->outcome_count; i++) {
		const struct wait_outcome *outcome = &wait->outcomes[i];
		const struct module *module = catalog_module(catalog, outcome->copy.module_id);
		if (i == latest || (module && module->info.number == outcome->copy.module_number))
			wait->outcomes[kept++] = *outcome;
		else
			free(outcome->failure);
	}
	wait->outcome_count = kept;
}

static char *text_of(const struct patchset *set)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		abort();
	wait_put(out, set);
	if (ferror(out) || fclose(out))
		abort();
	return text;
}

static bool same_kernel(const struct patchset_entry *one, const struct patchset_entry *other)
{
	return !strcmp(one->name, other->name) &&
	       !memcmp(&one->digest, &other->digest, sizeof one->digest);
}

bool wait_is_superseded(const struct wait *wait, const struct patchset *set)
{
	if (wait->set.entries->replacement && set->entries->replacement)
		return same_kernel(wait->set.entries, set->entries);
	autofree char *old = text_of(&wait->set);
	autofree char *new = text_of(set);
	return !strcmp(old, new);
}

struct bytes waits_list_names(const struct patch_list *patches)
{
	struct bytes names = { 0 };
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		if (!patch->wait || patch->removed)
			continue;
		FOR_ENTRIES (entry, &patch->wait->set) {
			CLEANUP(wanted_free) struct wanted wanted = wanted_by(entry);
			for (size_t i = 0, length = strlen(wanted.part); i <= length; i++)
				*APPEND(names.data, names.size) = (uint8_t)wanted.part[i];
		}
	}
	return names;
}

size_t waits_count(const struct patch_list *patches)
{
	size_t count = 0;
	for (size_t i = 0; i < patches->count; i++)
		count += patches->items[i].wait != NULL;
	return count;
}

struct error *waits_add_bound(struct program *program, const struct id_list *chosen,
			      struct id_list *ret)
{
	const struct patch_list *patches = &program->patches;
	bool has_waits = false;
	id_list_add_all(ret, chosen);
	for (size_t i = 0; i < chosen->count; i++) {
		const struct patch *patch = patch_list_find(patches, chosen->ids[i]);
		has_waits |= patch && patch->wait && patch->wait->outcome_count;
	}
	if (!has_waits)
		return NULL;
	TRY(program_verify(program));
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		if (patch->parent && id_list_has(chosen, patch->parent) && !patch_is_gone(patch))
			*APPEND(ret->ids, ret->count) = patch->id;
	return NULL;
}

static bool is_covered(const struct patchset_entry *entry, const struct patchset *set, size_t count)
{
	for (const struct patchset_entry *other = set->entries; other < set->entries + count;
	     other++) {
		struct function function = { { other->name, .is_kernel = true } };
		bool covers = !entry->replacement == !other->replacement &&
			      (entry_is_by_name(entry) ? has_name(entry, &function)
						       : same_kernel(entry, other));
		free(function.demangled);
		if (covers)
			return true;
	}
	return false;
}

void waits_export(const struct patch_list *patches, const struct id_list *chosen,
		  struct patchset *set)
{
	size_t bound = set->count;
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		if (!patch->wait || !id_list_has(chosen, patch->id))
			continue;
		FOR_ENTRIES (entry, &patch->wait->set)
			if (!is_covered(entry, set, bound))
				*APPEND(set->entries, set->count) = patchset_entry_copy(entry);
	}
}
