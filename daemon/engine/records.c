#include "engine/records.h"

#include <inttypes.h>
#include <stdio.h>

#define MAGIC "cudalive-journal"
enum { VERSION = 2 };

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
		patches->is_version_1 = version == 1;
		if (version < 1 || version > VERSION)
			return error_new(
				ERR_BAD_FORMAT,
				"it has version %" PRIu64
				" and this cudalive reads up to version %d; use the release "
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

static void put_hex(FILE *out, const void *data, size_t size)
{
	autofree char *hex = hex_format(data, size);
	fprintf(out, " %s", hex);
}

/* With its NUL, so that an empty text is a word too. */
static void put_text(FILE *out, const char *text)
{
	put_hex(out, text, strlen(text) + 1);
}

static void put_replacement(FILE *out, uint32_t id, const struct replacement *replacement)
{
	fprintf(out, "replacement %u", id);
	put_text(out, replacement->name);
	put_text(out, replacement->from);
	put_text(out, replacement->source);
	put_hex(out, &replacement->digest, sizeof replacement->digest);
	put_hex(out, replacement->cubin.data, replacement->cubin.size);
	fprintf(out, " %#" PRIx64 " %#" PRIx64 " %zu", replacement->room.start,
		replacement->room.end, replacement->kernel_count);
	for (size_t i = 0; i < replacement->kernel_count; i++)
		fprintf(out, " %#" PRIx64, replacement->kernels[i]);
	for (size_t i = 0; i < replacement->variable_count; i++) {
		const struct variable *variable = &replacement->variables[i];
		put_text(out, variable->name);
		fprintf(out, " %#" PRIx64 " %" PRIu64, variable->address, variable->size);
	}
	fputc('\n', out);
}

static void put_probe(FILE *out, uint32_t id, const struct probe *probe)
{
	fprintf(out, "probe %u", id);
	put_text(out, probe->print);
	put_text(out, probe->condition);
	put_text(out, probe->hook);
	fprintf(out, " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 " %#" PRIx64 "\n",
		probe->room.start, probe->room.end, probe->counters, probe->ring.start,
		probe->ring.end);
}

static void put_range(FILE *out, const struct range *range)
{
	const struct site *site = &range->site;
	put_text(out, site->name);
	fprintf(out, " %u %#" PRIx64 " %#" PRIx64 " %" PRIu64, site->device, site->module_id,
		site->address, site->size);
	put_hex(out, &site->digest, sizeof site->digest);
	fprintf(out, " %" PRIu64, range->offset);
	put_hex(out, range->before, range->size);
	put_hex(out, range->after, range->size);
	if (!range->annex.content.size)
		return;
	fprintf(out, " annex %#" PRIx64, range->annex.address);
	put_hex(out, range->annex.content.data, range->annex.content.size);
}

char *record_of_patch(const struct patch *patch)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		abort();
	fprintf(out, "patch %u %" PRId64, patch->id, patch->time);
	for (size_t i = 0; i < patch->range_count; i++)
		put_range(out, &patch->ranges[i]);
	fputc('\n', out);
	if (patch->replacement)
		put_replacement(out, patch->id, patch->replacement);
	if (patch->probe)
		put_probe(out, patch->id, patch->probe);
	if (ferror(out) || fclose(out))
		abort();
	return text;
}
