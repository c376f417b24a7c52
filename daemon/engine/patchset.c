#include "engine/patchset.h"

struct patchset_entry patchset_entry_copy(const struct patchset_entry *entry)
{
	struct patchset_entry copy = { xstrdup(entry->name), entry->size, entry->digest };
	for (const struct change *change = entry->changes;
	     change < entry->changes + entry->change_count; change++)
		*APPEND(copy.changes, copy.change_count) =
			(struct change){ change->offset,
					 bytes_copy(change->before.data, change->before.size),
					 bytes_copy(change->after.data, change->after.size) };
	for (const struct annex *annex = entry->annexes;
	     annex < entry->annexes + entry->annex_count; annex++)
		*APPEND(copy.annexes, copy.annex_count) =
			(struct annex){ annex->address,
					bytes_copy(annex->content.data, annex->content.size) };
	copy.replacement = entry->replacement ? replacement_copy(entry->replacement) : NULL;
	words_add_all(&copy.flags, &entry->flags);
	return copy;
}

void patchset_entry_free(struct patchset_entry *entry)
{
	for (size_t i = 0; i < entry->change_count; i++) {
		bytes_free(&entry->changes[i].before);
		bytes_free(&entry->changes[i].after);
	}
	for (size_t i = 0; i < entry->annex_count; i++)
		bytes_free(&entry->annexes[i].content);
	replacement_destroy(entry->replacement);
	words_free(&entry->flags);
	free(entry->annexes);
	free(entry->changes);
	free(entry->name);
}

void patchset_free(struct patchset *set)
{
	for (size_t i = 0; i < set->count; i++)
		patchset_entry_free(&set->entries[i]);
	free(set->entries);
}
