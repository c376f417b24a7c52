#include "methods/patchfile.h"

#include "compiler/ptx_edit.h"
#include "engine/wait.h"
#include "methods/handlers.h"
#include "proto/patch_file.h"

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

static void write_code(json_t *item, const struct bytes *code)
{
	if (is_cubin(code)) {
		json_object_set_new(item, "cubin", json_hex(code->data, code->size));
		return;
	}
	autofree char *ptx = xstrndup((const char *)code->data, code->size);
	ptx_make_ascii(ptx);
	json_object_set_new(item, "ptx", json_string(ptx));
}

static json_t *write_replacement(const struct patchset_entry *entry)
{
	const struct replacement *replacement = entry->replacement;
	if (!replacement)
		return NULL;
	json_t *item = json_pack("{so so so}", "name", json_printable(replacement->name), "from",
				 json_printable(replacement->from), "source",
				 json_printable(replacement->source));
	write_code(item, &replacement->cubin);
	if (entry->flags.count)
		json_object_set_new(item, "flags", json_array());
	for (size_t i = 0; i < entry->flags.count; i++)
		json_array_append_new(json_object_get(item, "flags"),
				      json_printable(entry->flags.items[i]));
	set_member_shape(item, &replacement->shape);
	return item;
}

json_t *patchfile_write(const struct patchset *set)
{
	json_t *kernels = json_array();
	int version = PATCH_FILE_FIRST_VERSION;
	for (const struct patchset_entry *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		json_t *changes = json_array();
		bool has_code = !entry_is_by_name(entry);
		if (!has_code ||
		    (entry->replacement && !shape_text_is_empty(&entry->replacement->shape)))
			version = PATCH_FILE_VERSION;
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
			json_pack("{so so? so? so so so?}", "name", json_printable(entry->name),
				  "size", has_code ? json_integer((json_int_t)entry->size) : NULL,
				  "sha256",
				  has_code ? json_hex(&entry->digest, sizeof entry->digest) : NULL,
				  "changes", changes, "annexes", write_annexes(entry),
				  "replacement", write_replacement(entry)));
	}
	return json_pack("{ss si so}", "format", PATCH_FILE_FORMAT, "version", version, "kernels",
			 kernels);
}

static uint64_t member_offset(json_t *object)
{
	uint64_t offset = 0;
	number_parse(json_string_value(json_object_get(object, "offset")), &offset);
	return offset;
}

static void read_replacement(json_t *given, struct patchset_entry *entry)
{
	const char *name, *from, *source, *ptx = json_string_value(json_object_get(given, "ptx"));
	json_t *flags = json_object_get(given, "flags");
	if (json_unpack(given, "{ss ss ss}", "name", &name, "from", &from, "source", &source))
		return;
	struct shape_text shape = member_shape(given);
	struct replacement replacement = { xstrdup(name), xstrdup(from), xstrdup(source),
					   ptx ? bytes_copy(ptx, strlen(ptx))
					       : member_bytes(given, "cubin"),
					   .shape = shape_text_copy(&shape) };
	entry->replacement = xmemdup(&replacement, sizeof replacement);
	for (size_t i = 0; i < json_array_size(flags); i++)
		words_add(&entry->flags, "%s", json_string_value(json_array_get(flags, i)));
}

static void read_entry(json_t *item, struct patchset_entry *entry)
{
	CLEANUP(bytes_free) struct bytes digest = member_bytes(item, "sha256");
	json_t *changes = json_object_get(item, "changes"),
	       *annexes = json_object_get(item, "annexes"), *given;
	entry->name = xstrdup(json_string_value(json_object_get(item, "name")));
	entry->size = (uint64_t)json_integer_value(json_object_get(item, "size"));
	if (digest.size == sizeof entry->digest)
		memcpy(&entry->digest, digest.data, digest.size);
	read_replacement(json_object_get(item, "replacement"), entry);
	for (size_t i = 0; (given = json_array_get(changes, i)); i++)
		*APPEND(entry->changes, entry->change_count) =
			(struct change){ member_offset(given), member_bytes(given, "before"),
					 member_bytes(given, "after") };
	for (size_t i = 0; (given = json_array_get(annexes, i)); i++)
		*APPEND(entry->annexes, entry->annex_count) =
			(struct annex){ member_offset(given), member_bytes(given, "content") };
}

struct error *patchfile_read(json_t *file, struct patchset *ret)
{
	json_t *kernels = json_object_get(file, "kernels");
	TRY(patch_file_check(file));
	for (size_t i = 0; i < json_array_size(kernels); i++)
		read_entry(json_array_get(kernels, i), APPEND(ret->entries, ret->count));
	return NULL;
}
