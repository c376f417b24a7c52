/* The journal's records of waiting patches. docs/formats.md has them. */
#include <inttypes.h>

#include "engine/record_words.h"
#include "engine/wait_records.h"

static void put_entry(FILE *out, const struct patchset_entry *entry)
{
	fputs(" entry", out);
	put_text(out, entry->name);
	fprintf(out, " %" PRIu64, entry->size);
	put_hex(out, &entry->digest, sizeof entry->digest);
	for (const struct change *change = entry->changes;
	     change < entry->changes + entry->change_count; change++) {
		fprintf(out, " change %" PRIu64, change->offset);
		put_hex(out, change->before.data, change->before.size);
		put_hex(out, change->after.data, change->after.size);
	}
	for (size_t i = 0; i < entry->annex_count; i++) {
		fprintf(out, " annex %#" PRIx64, entry->annexes[i].address);
		put_hex(out, entry->annexes[i].content.data, entry->annexes[i].content.size);
	}
	if (entry->replacement) {
		fputs(" replacement", out);
		put_replacement(out, entry->replacement);
	}
	for (size_t i = 0; i < entry->flags.count; i++) {
		fputs(" flag", out);
		put_text(out, entry->flags.items[i]);
	}
}

void wait_put(FILE *out, const struct patchset *set)
{
	for (size_t i = 0; i < set->count; i++)
		put_entry(out, &set->entries[i]);
}

static bool take_entry_change(char **line, struct change *change)
{
	return take_number(line, UINT64_MAX, &change->offset) &&
	       take_bytes(line, &change->before) && take_bytes(line, &change->after) &&
	       change->before.size == change->after.size;
}

static bool take_flag(char **line, struct words *flags)
{
	autofree char *flag = NULL;
	if (!take_text(line, &flag))
		return false;
	words_add(flags, "%s", flag);
	return true;
}

static bool take_entry(char **line, struct patchset_entry *entry)
{
	bool whole = take_text(line, &entry->name) && take_number(line, INT32_MAX, &entry->size) &&
		     take_digest(line, &entry->digest);
	while (whole && take_keyword(line, "change"))
		whole = take_entry_change(line, APPEND(entry->changes, entry->change_count));
	while (whole && take_keyword(line, "annex")) {
		struct annex *annex = APPEND(entry->annexes, entry->annex_count);
		whole = take_number(line, UINT64_MAX, &annex->address) &&
			take_bytes(line, &annex->content);
	}
	if (whole && take_keyword(line, "replacement")) {
		struct patch holder = { 0 };
		whole = take_replacement(line, &holder) &&
			take_shape(line, &holder.replacement->shape);
		entry->replacement = holder.replacement;
	}
	while (whole && take_keyword(line, "flag"))
		whole = take_flag(line, &entry->flags);
	return whole && (entry->size || entry->replacement);
}

bool wait_take(char **line, struct patch *patch)
{
	struct patchset *set = &(patch->wait = xcalloc(1, sizeof *patch->wait))->set;
	bool whole = true;
	while (whole && take_keyword(line, "entry"))
		whole = take_entry(line, APPEND(set->entries, set->count));
	return whole && set->count && !*line;
}

char *record_of_outcome(const struct patch *patch, const struct wait_outcome *outcome)
{
	const struct copy_id *copy = &outcome->copy;
	const char *failure = outcome->failure ? outcome->failure : "";
	autofree char *hex = hex_format(failure, strlen(failure) + 1);
	return xasprintf("met %u %#" PRIx64 " %" PRIu64 " %#" PRIx64 " %u %s\n", patch->id,
			 copy->module_id, copy->module_number, copy->address, outcome->patch, hex);
}

bool wait_outcome_take(char *line, struct patch_list *patches, struct patch *patch)
{
	struct copy_id copy;
	autofree char *failure = NULL;
	uint64_t id;
	if (!patch->wait || !take_number(&line, UINT64_MAX, &copy.module_id) ||
	    !take_number(&line, UINT64_MAX, &copy.module_number) ||
	    !take_number(&line, UINT64_MAX, &copy.address) ||
	    !take_number(&line, UINT32_MAX, &id) || !take_text(&line, &failure))
		return false;
	wait_add_outcome(
		patches, patch,
		(struct wait_outcome){ copy, (uint32_t)id, *failure ? TAKE(failure) : NULL });
	return !line;
}
