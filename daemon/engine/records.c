#include "engine/records.h"

#include <inttypes.h>

#define MAGIC "cudalive-journal"
enum { VERSION = 1 };

static bool take_number(char **line, uint64_t most, uint64_t *ret)
{
	const char *word = strsep(line, " ");
	return word && number_parse(word, ret) && *ret <= most;
}

static bool take_bytes(char **line, struct bytes *ret)
{
	const char *word = strsep(line, " ");
	autofree struct error *err = hex_parse(word ? word : "", ret);
	return !err;
}

static bool take_text(char **line, char **ret)
{
	CLEANUP(bytes_free) struct bytes text = { 0 };
	if (!take_bytes(line, &text))
		return false;
	*ret = xstrndup((char *)text.data, text.size);
	return true;
}

static bool take_digest(char **line, struct digest *ret)
{
	CLEANUP(bytes_free) struct bytes digest = { 0 };
	if (!take_bytes(line, &digest) || digest.size != sizeof *ret)
		return false;
	memcpy(ret, digest.data, sizeof *ret);
	return true;
}

static bool take_span(char **line, struct span *ret)
{
	return take_number(line, INT64_MAX, &ret->start) && take_number(line, INT64_MAX, &ret->end);
}

static bool take_replacement(char *line, struct patch *patch)
{
	struct replacement *new = patch->replacement = xcalloc(1, sizeof *new);
	uint64_t kernels;
	if (!take_text(&line, &new->name) || !take_text(&line, &new->from) ||
	    !take_text(&line, &new->source) || !take_digest(&line, &new->digest) ||
	    !take_bytes(&line, &new->cubin) || !take_span(&line, &new->room) ||
	    !take_number(&line, UINT32_MAX, &kernels))
		return false;
	while (kernels--)
		if (!take_number(&line, INT64_MAX, APPEND(new->kernels, new->kernel_count)))
			return false;
	while (line) {
		struct variable *variable = APPEND(new->variables, new->variable_count);
		if (!take_text(&line, &variable->name) ||
		    !take_number(&line, INT64_MAX, &variable->address) ||
		    !take_number(&line, UINT32_MAX, &variable->size))
			return false;
	}
	return true;
}

static bool take_probe(char *line, struct patch *patch)
{
	struct probe *probe = patch->probe = xcalloc(1, sizeof *probe);
	return take_text(&line, &probe->print) && take_text(&line, &probe->condition) &&
	       take_text(&line, &probe->hook) && take_span(&line, &probe->room) &&
	       take_number(&line, INT64_MAX, &probe->counters) && take_span(&line, &probe->ring);
}

static bool take_range(char **line, struct range *range)
{
	CLEANUP(bytes_free) struct bytes before = { 0 };
	CLEANUP(bytes_free) struct bytes after = { 0 };
	struct site *site = &range->site;
	uint64_t device;
	if (!take_text(line, &site->name) || !take_number(line, UINT32_MAX, &device) ||
	    !take_number(line, UINT64_MAX, &site->module_id) ||
	    !take_number(line, UINT64_MAX, &site->address) ||
	    !take_number(line, UINT32_MAX, &site->size) || !take_digest(line, &site->digest) ||
	    !take_number(line, site->size, &range->offset) || !take_bytes(line, &before) ||
	    !take_bytes(line, &after))
		return false;
	if (before.size != after.size || after.size > site->size - range->offset ||
	    (range->offset | after.size) % INSTRUCTION_SIZE)
		return false;
	site->device = (uint32_t)device;
	range->size = after.size;
	range->before = TAKE(before.data);
	range->after = TAKE(after.data);
	if (!*line || !starts_with(*line, "annex "))
		return true;
	strsep(line, " ");
	return take_number(line, UINT64_MAX, &range->annex.address) &&
	       take_bytes(line, &range->annex.content);
}

static bool take_arena(char *line, uint32_t device, struct patch_list *patches)
{
	struct arena *arena = APPEND(patches->arenas, patches->arena_count);
	arena->device = device;
	bool whole = take_number(&line, INT64_MAX, &arena->address) &&
		     take_number(&line, UINT32_MAX, &arena->size) &&
		     take_number(&line, UINT64_MAX, &arena->token);
	arena->host = line && strcmp(line, "host") == 0;
	return whole;
}

static bool take_patch(char *line, uint32_t id, struct patch_list *patches)
{
	uint64_t time;
	if (id <= patches->last_id || !take_number(&line, INT64_MAX, &time) || !line)
		return false;
	struct patch *patch = APPEND(patches->items, patches->count);
	*patch = (struct patch){ .id = id, .state = PATCH_APPLYING, .time = (int64_t)time };
	patches->last_id = id;
	while (line)
		if (!take_range(&line, APPEND(patch->ranges, patch->range_count)))
			return false;
	return true;
}

static bool take_record(char *line, struct patch_list *patches)
{
	const char *kind = strsep(&line, " ");
	uint64_t id, index;
	if (!take_number(&line, UINT32_MAX - 1, &id))
		return false;
	if (strcmp(kind, "patch") == 0)
		return take_patch(line, (uint32_t)id, patches);
	if (strcmp(kind, "arena") == 0)
		return take_arena(line, (uint32_t)id, patches);
	if (strcmp(kind, "last") == 0) {
		patches->last_id = MAX(patches->last_id, (uint32_t)id);
		return true;
	}
	struct patch *patch = patch_list_find(patches, id);
	bool plain = patch && !patch->replacement && !patch->probe;
	if (plain && strcmp(kind, "replacement") == 0)
		return take_replacement(line, patch);
	if (plain && strcmp(kind, "probe") == 0)
		return take_probe(line, patch);
	if (patch && strcmp(kind, "gone") == 0 &&
	    take_number(&line, patch->range_count - 1, &index))
		return patch->ranges[index].gone = true;
	for (enum patch_state state = 0; patch && state <= PATCH_REMOVED; state++) {
		if (strcmp(kind, patch_state_name(state)) == 0) {
			patch->state = state;
			return true;
		}
	}
	return false;
}

struct error *records_parse(char *text, struct patch_list *patches)
{
	uint64_t version;
	size_t number = 1;
	for (char *line; (line = strsep(&text, "\n")) && text; number++) {
		if (number > 1 && take_record(line, patches))
			continue;
		if (number > 1 || !starts_with(line, MAGIC " ") ||
		    !number_parse(line + strlen(MAGIC " "), &version))
			return error_new(ERR_BAD_FORMAT,
					 "line %zu is damaged; move the file away to attach "
					 "without its patches",
					 number);
		if (version != VERSION)
			return error_new(ERR_BAD_FORMAT,
					 "it has version %" PRIu64
					 " and this cudalive reads version %d; use the release "
					 "that wrote it",
					 version, VERSION);
	}
	patch_list_sweep(patches);
	return NULL;
}

char *record_of_version(void)
{
	return xasprintf(MAGIC " %d\n", VERSION);
}

/* With its NUL, so that an empty text is a word too. */
static char *hex_of_text(const char *text)
{
	return hex_format(text, strlen(text) + 1);
}

static void add_word(char **line, char *word)
{
	append_text(line, " %s", word);
	free(word);
}

static void add_replacement(char **line, uint32_t id, const struct replacement *replacement)
{
	append_text(line, "replacement %u", id);
	add_word(line, hex_of_text(replacement->name));
	add_word(line, hex_of_text(replacement->from));
	add_word(line, hex_of_text(replacement->source));
	add_word(line, hex_format(&replacement->digest, sizeof replacement->digest));
	add_word(line, hex_format(replacement->cubin.data, replacement->cubin.size));
	append_text(line, " %#" PRIx64 " %#" PRIx64 " %zu", replacement->room.start,
		    replacement->room.end, replacement->kernel_count);
	for (size_t i = 0; i < replacement->kernel_count; i++)
		append_text(line, " %#" PRIx64, replacement->kernels[i]);
	for (size_t i = 0; i < replacement->variable_count; i++) {
		const struct variable *variable = &replacement->variables[i];
		add_word(line, hex_of_text(variable->name));
		append_text(line, " %#" PRIx64 " %" PRIu64, variable->address, variable->size);
	}
	append_text(line, "\n");
}

static void add_probe(char **line, uint32_t id, const struct probe *probe)
{
	append_text(line, "probe %u", id);
	add_word(line, hex_of_text(probe->print));
	add_word(line, hex_of_text(probe->condition));
	add_word(line, hex_of_text(probe->hook));
	append_text(line, " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 "\n",
		    probe->room.start, probe->room.end, probe->counters, probe->ring.start,
		    probe->ring.end);
}

char *record_of_patch(const struct patch *patch)
{
	char *line = xasprintf("patch %u %" PRId64, patch->id, patch->time);
	for (const struct range *range = patch->ranges; range < patch->ranges + patch->range_count;
	     range++) {
		const struct site *site = &range->site;
		autofree char *name = hex_of_text(site->name);
		autofree char *digest = hex_format(&site->digest, sizeof site->digest);
		autofree char *before = hex_format(range->before, range->size);
		autofree char *after = hex_format(range->after, range->size);
		append_text(&line,
			    " %s %u %#" PRIx64 " %#" PRIx64 " %" PRIu64 " %s %" PRIu64 " %s %s",
			    name, site->device, site->module_id, site->address, site->size, digest,
			    range->offset, before, after);
		if (range->annex.content.size) {
			autofree char *content =
				hex_format(range->annex.content.data, range->annex.content.size);
			append_text(&line, " annex %#" PRIx64 " %s", range->annex.address, content);
		}
	}
	append_text(&line, "\n");
	if (patch->replacement)
		add_replacement(&line, patch->id, patch->replacement);
	if (patch->probe)
		add_probe(&line, patch->id, patch->probe);
	return line;
}
