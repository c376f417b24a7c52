#include "sass/cache.h"

#include <libgen.h>

#include "base/file.h"

/* Goes up with every change to the structures, or to how they are learned. */
#define MAGIC "cudalive-forms 1"

/* Then the seeds and the forms, as they lie in memory. */
struct header {
	char magic[16];
	uint64_t checksum; /* of all that follows it */
	uint64_t uniform_zero, seed_count, form_count, form_size, unused;
};

static uint64_t checksum(const struct bytes *file)
{
	uint64_t sum = 0;
	for (size_t at = offsetof(struct header, uniform_zero); at + 8 <= file->size; at += 8) {
		uint64_t piece;
		memcpy(&piece, file->data + at, sizeof piece);
		sum = (sum ^ sum >> 29 ^ piece) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return sum;
}

static size_t size_of(const struct header *header)
{
	return sizeof *header + header->seed_count * sizeof(struct seed) +
	       header->form_count * sizeof(struct form);
}

void cache_load(struct dialect *dialect)
{
	CLEANUP(bytes_free) struct bytes file = { 0 };
	free(file_read(dialect->cache_path, SIZE_MAX, &file));
	const struct header *header = (void *)file.data;
	if (file.size < sizeof *header || memcmp(header->magic, MAGIC, sizeof header->magic) != 0 ||
	    header->checksum != checksum(&file) || header->form_size != sizeof(struct form) ||
	    size_of(header) != file.size)
		return;
	const struct seed *seeds = (const void *)(header + 1);
	const struct form *forms = (const void *)(seeds + header->seed_count);
	dialect->uniform_zero = (uint8_t)header->uniform_zero;
	for (size_t i = 0; i < header->seed_count; i++)
		dialect_add_seed(dialect, seeds[i].word, seeds[i].shape, seeds[i].origin);
	for (size_t i = 0; i < header->form_count; i++)
		dialect_add_form(dialect, &forms[i]);
	dialect->unsaved = false;
}

void cache_save(const struct dialect *dialect)
{
	struct header header = { MAGIC,
				 0,
				 dialect->uniform_zero,
				 dialect->seed_count,
				 dialect->form_count,
				 sizeof(struct form) };
	CLEANUP(bytes_free) struct bytes file = { xcalloc(size_of(&header), 1), size_of(&header) };
	uint8_t *out = mempcpy(file.data, &header, sizeof header);
	for (size_t i = 0; i < dialect->seed_count; i++)
		out = mempcpy(out, &dialect->seeds[i], sizeof(struct seed));
	for (size_t i = 0; i < dialect->form_count; i++)
		out = mempcpy(out, dialect->forms[i], sizeof(struct form));
	((struct header *)(void *)file.data)->checksum = checksum(&file);
	autofree char *path = xstrdup(dialect->cache_path);
	autofree struct error *err = folder_make_private(dirname(path));
	if (!err)
		free(file_replace(dialect->cache_path, file.data, file.size));
}
