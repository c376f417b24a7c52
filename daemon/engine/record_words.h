/*
 * Reads and writes the space-separated fields of a journal record. Each take_*() advances *line,
 * and returns false if the record is damaged.
 */
#pragma once

#include <stdio.h>

#include "engine/patch.h"

static inline bool take_number(char **line, uint64_t most, uint64_t *ret)
{
	const char *word = strsep(line, " ");
	return word && number_parse(word, ret) && *ret <= most;
}

static inline bool take_bytes(char **line, struct bytes *ret)
{
	const char *word = strsep(line, " ");
	autofree struct error *err = hex_parse(word ? word : "", ret);
	return !err;
}

static inline bool take_text(char **line, char **ret)
{
	CLEANUP(bytes_free) struct bytes text = { 0 };
	if (!take_bytes(line, &text))
		return false;
	*ret = xstrndup((char *)text.data, text.size);
	return true;
}

static inline bool take_digest(char **line, struct digest *ret)
{
	CLEANUP(bytes_free) struct bytes digest = { 0 };
	if (!take_bytes(line, &digest) || digest.size != sizeof *ret)
		return false;
	memcpy(ret, digest.data, sizeof *ret);
	return true;
}

static inline bool take_span(char **line, struct span *ret)
{
	return take_number(line, INT64_MAX, &ret->start) && take_number(line, INT64_MAX, &ret->end);
}

static inline bool take_keyword(char **line, const char *keyword)
{
	size_t length = strlen(keyword);
	if (!*line || strncmp(*line, keyword, length) != 0 || (*line)[length] != ' ')
		return false;
	*line += length + 1;
	return true;
}

static inline bool take_replacement(char **line, struct patch *patch)
{
	struct replacement *new = patch->replacement = xcalloc(1, sizeof *new);
	return take_text(line, &new->name) && take_text(line, &new->from) &&
	       take_text(line, &new->source) && take_digest(line, &new->digest) &&
	       take_bytes(line, &new->cubin);
}

static inline bool take_probe(char **line, struct patch *patch)
{
	struct probe *probe = patch->probe = xcalloc(1, sizeof *probe);
	return take_text(line, &probe->print) && take_text(line, &probe->condition) &&
	       take_text(line, &probe->hook);
}

static inline bool take_variable(char **line, struct binding *binding)
{
	struct variable *variable = APPEND(binding->variables, binding->variable_count);
	return take_text(line, &variable->name) &&
	       take_number(line, INT64_MAX, &variable->address) &&
	       take_number(line, UINT32_MAX, &variable->size);
}

/* Reads a hunk's offset and, with `has_bytes`, its old and new bytes. */
static inline bool take_change(char **line, bool has_bytes, struct hunk *hunk)
{
	if (!take_number(line, hunk->function_size, &hunk->offset) ||
	    (has_bytes && (!take_bytes(line, &hunk->before) || !take_bytes(line, &hunk->after))))
		return false;
	uint64_t size = has_bytes ? hunk->after.size : INSTRUCTION_SIZE;
	return size && hunk->before.size == hunk->after.size &&
	       size <= hunk->function_size - hunk->offset &&
	       (hunk->offset | size) % INSTRUCTION_SIZE == 0;
}

static inline bool take_annex(char **line, struct annex *annex)
{
	return !take_keyword(line, "annex") || (take_number(line, UINT64_MAX, &annex->address) &&
						take_bytes(line, &annex->content));
}

/*
 * Adds a patch with that id, and reads its time from the line. Returns NULL if the record is
 * damaged.
 */
static inline struct patch *take_patch_start(char **line, uint32_t id, struct patch_list *patches)
{
	uint64_t time;
	if (id <= patches->last_id || !take_number(line, INT64_MAX, &time) || !*line)
		return NULL;
	struct patch *patch = APPEND(patches->items, patches->count);
	*patch = (struct patch){ .id = id, .time = (int64_t)time };
	patches->last_id = id;
	return patch;
}

static inline bool take_shape(char **line, struct shape_text *shape)
{
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (take_keyword(line, shape_part_names[i]) && !take_text(line, &shape->parts[i]))
			return false;
	return true;
}

static inline void put_hex(FILE *out, const void *data, size_t size)
{
	autofree char *hex = hex_format(data, size);
	fprintf(out, " %s", hex);
}

/* Writes the text in hex with its NUL, so that an empty text still makes a field. */
static inline void put_text(FILE *out, const char *text)
{
	put_hex(out, text, strlen(text) + 1);
}

static inline void put_replacement(FILE *out, const struct replacement *replacement)
{
	put_text(out, replacement->name);
	put_text(out, replacement->from);
	put_text(out, replacement->source);
	put_hex(out, &replacement->digest, sizeof replacement->digest);
	put_hex(out, replacement->cubin.data, replacement->cubin.size);
	for (size_t i = 0; i < SHAPE_PARTS; i++) {
		if (!replacement->shape.parts[i])
			continue;
		fprintf(out, " %s", shape_part_names[i]);
		put_text(out, replacement->shape.parts[i]);
	}
}
