#include "methods/patchfile.h"

#include "methods/handlers.h"
#include "proto/fields.h"
#include "proto/patch_file.h"

/* A file has the lowest version that can hold it, so that earlier releases read what they can. */
enum { FIRST_VERSION = 1, VERSION_WITH_SHAPES = 2 };

static json_t *write_annexes(const struct patchset_entry *entry)
{
	json_t *list = json_array();
	for (const struct annex *annex = entry->annexes;
	     annex < entry->annexes + entry->annex_count; annex++)
		json_array_append_new(
			list,
			json_pack("{so so}", "offset", json_address(annex->address), "content",
				  json_hex(annex->content.data, annex->content.size)));
	return list;
}

static json_t *write_replacement(const struct replacement *replacement)
{
	if (!replacement)
		return NULL;
	json_t *item = json_pack("{so so so so}", "name", json_printable(replacement->name), "from",
				 json_printable(replacement->from), "source",
				 json_printable(replacement->source), "cubin",
				 json_hex(replacement->cubin.data, replacement->cubin.size));
	for (size_t i = 0; i < SHAPE_PARTS; i++)
		if (replacement->shape.parts[i])
			json_object_set_new(item, shape_part_names[i],
					    json_printable(replacement->shape.parts[i]));
	return item;
}

json_t *patchfile_write(const struct patchset *set)
{
	json_t *kernels = json_array();
	int version = FIRST_VERSION;
	for (const struct patchset_entry *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		json_t *changes = json_array();
		if (entry->replacement && !shape_text_is_empty(&entry->replacement->shape))
			version = VERSION_WITH_SHAPES;
		for (const struct change *change = entry->changes;
		     change < entry->changes + entry->change_count; change++)
			json_array_append_new(
				changes,
				json_pack("{so so so}", "offset", json_address(change->offset),
					  "before",
					  json_hex(change->before.data, change->before.size),
					  "after",
					  json_hex(change->after.data, change->after.size)));
		json_array_append_new(
			kernels,
			json_pack("{so sI so so so so?}", "name", json_printable(entry->name),
				  "size", (json_int_t)entry->size, "sha256",
				  json_hex(&entry->digest, sizeof entry->digest), "changes",
				  changes, "annexes", write_annexes(entry), "replacement",
				  write_replacement(entry->replacement)));
	}
	return json_pack("{ss si so}", "format", PATCH_FILE_FORMAT, "version", version, "kernels",
			 kernels);
}

static struct error *read_annexes(json_t *list, struct patchset_entry *entry)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *given = json_array_get(list, i);
		struct annex *annex = APPEND(entry->annexes, entry->annex_count);
		annex->content = member_bytes(given, "content");
		if (!number_parse(json_string_value(json_object_get(given, "offset")),
				  &annex->address))
			return error_new(ERR_BAD_FORMAT, "annex %zu of %s needs an offset in hex",
					 i + 1, entry->name);
	}
	return NULL;
}

static struct replacement *read_replacement(json_t *given)
{
	const char *name, *from, *source;
	if (json_unpack(given, "{ss ss ss}", "name", &name, "from", &from, "source", &source))
		return NULL;
	struct shape_text shape = member_shape(given);
	struct replacement replacement = { xstrdup(name), xstrdup(from), xstrdup(source),
					   member_bytes(given, "cubin"),
					   .shape = shape_text_copy(&shape) };
	return xmemdup(&replacement, sizeof replacement);
}

static struct error *read_entry(json_t *item, struct patchset_entry *entry)
{
	CLEANUP(bytes_free) struct bytes digest = member_bytes(item, "sha256");
	entry->name = xstrdup(json_string_value(json_object_get(item, "name")));
	entry->size = (uint64_t)json_integer_value(json_object_get(item, "size"));
	if (digest.size != sizeof entry->digest)
		return error_new(ERR_BAD_FORMAT, "the sha256 of %s must have 64 digits",
				 entry->name);
	memcpy(&entry->digest, digest.data, digest.size);
	entry->replacement = read_replacement(json_object_get(item, "replacement"));
	json_t *changes = json_object_get(item, "changes");
	for (size_t i = 0; i < json_array_size(changes); i++) {
		json_t *given = json_array_get(changes, i);
		struct change *change = APPEND(entry->changes, entry->change_count);
		change->before = member_bytes(given, "before");
		change->after = member_bytes(given, "after");
		if (!number_parse(json_string_value(json_object_get(given, "offset")),
				  &change->offset) ||
		    change->before.size != change->after.size)
			return error_new(ERR_BAD_FORMAT,
					 "change %zu of %s needs an offset such as 0x60, and as "
					 "many bytes before as after",
					 i + 1, entry->name);
	}
	return read_annexes(json_object_get(item, "annexes"), entry);
}

static struct error *read_entries(json_t *file, struct patchset *ret)
{
	TRY(fields_check(patch_file_fields, file, ""));
	json_t *kernels = json_object_get(file, "kernels");
	for (size_t i = 0; i < json_array_size(kernels); i++)
		TRY(read_entry(json_array_get(kernels, i), APPEND(ret->entries, ret->count)));
	return ret->count ? NULL : error_new(ERR_BAD_FORMAT, "it lists no kernel");
}

struct error *patchfile_read(json_t *file, struct patchset *ret)
{
	json_int_t version;
	if (!is_patch_file(file) || json_unpack(file, "{sI}", "version", &version))
		return error_new(
			ERR_BAD_FORMAT,
			"this is not a patch file, which has \"format\": \"" PATCH_FILE_FORMAT
			"\" and a version; cudaliv export makes one");
	if (version < FIRST_VERSION || version > VERSION_WITH_SHAPES)
		return error_new(ERR_BAD_FORMAT,
				 "the patch file has version %lld and this cudalive reads up to "
				 "version %d; use the release that wrote it",
				 version, VERSION_WITH_SHAPES);
	autofree struct error *err = read_entries(file, ret);
	return err ? error_new(ERR_BAD_FORMAT,
			       "the patch file is damaged: %s; mend it or export it again",
			       err->message)
		   : NULL;
}
