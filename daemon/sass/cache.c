#include "sass/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>

#include "base/cancel.h"
#include "base/file.h"

/* The version in MAGIC goes up with every change to the structures, or to how they are learned. */
#define MAGIC "cudalive-forms 3"

enum { LOCK_PATIENCE_MS = 60000, LOCK_POLL_MS = 20 };

/* The cache file's header. The seeds and then the forms follow it, as they lie in memory. */
struct header {
	char magic[16];
	uint64_t checksum; /* of all that follows it */
	uint64_t uniform_zero, seed_count, form_count, form_size, surveyed;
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

static bool has_form(const struct encoding_table *table, const struct form *form)
{
	const struct form_set *set = encoding_table_forms(table, form->shape);
	for (size_t i = 0; set && i < set->count; i++)
		if (set->forms[i]->word == form->word && set->forms[i]->origin == form->origin)
			return true;
	return false;
}

void cache_load(struct encoding_table *table)
{
	CLEANUP(bytes_free) struct bytes file = { 0 };
	free(file_read(table->cache_path, SIZE_MAX, &file));
	const struct header *header = (void *)file.data;
	if (file.size < sizeof *header || memcmp(header->magic, MAGIC, sizeof header->magic) != 0 ||
	    header->checksum != checksum(&file) || header->form_size != sizeof(struct form) ||
	    size_of(header) != file.size)
		return;
	const struct seed *seeds = (const void *)(header + 1);
	const struct form *forms = (const void *)(seeds + header->seed_count);
	bool unsaved = table->unsaved;
	table->uniform_zero = (uint8_t)header->uniform_zero;
	table->surveyed |= header->surveyed;
	/* Every daemon finds the same seeds in the same order. */
	for (size_t i = table->seed_count; i < header->seed_count; i++)
		encoding_table_add_seed(table, seeds[i].word, seeds[i].shape, seeds[i].origin);
	for (size_t i = 0; i < header->form_count; i++)
		if (!has_form(table, &forms[i]))
			encoding_table_add_form(table, &forms[i]);
	table->unsaved = unsaved;
}

static bool make_folder(const struct encoding_table *table)
{
	autofree char *path = xstrdup(table->cache_path);
	autofree struct error *err = folder_make_private(dirname(path));
	return !err;
}

void cache_save(struct encoding_table *table)
{
	if (!table->unsaved)
		return;
	cache_load(table);
	table->unsaved = false;
	struct header header = { MAGIC,
				 0,
				 table->uniform_zero,
				 table->seed_count,
				 table->form_count,
				 sizeof(struct form),
				 table->surveyed };
	CLEANUP(bytes_free) struct bytes file = { xcalloc(size_of(&header), 1), size_of(&header) };
	uint8_t *out = mempcpy(file.data, &header, sizeof header);
	for (size_t i = 0; i < table->seed_count; i++)
		out = mempcpy(out, &table->seeds[i], sizeof(struct seed));
	for (size_t i = 0; i < table->form_count; i++)
		out = mempcpy(out, table->forms[i], sizeof(struct form));
	((struct header *)(void *)file.data)->checksum = checksum(&file);
	if (make_folder(table))
		free(file_replace(table->cache_path, file.data, file.size));
}

int cache_lock(struct encoding_table *table, const struct progress *progress)
{
	autofree char *path = xasprintf("%s.lock", table->cache_path);
	int lock = make_folder(table) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
				      : -1;
	double deadline = now_ms() + LOCK_PATIENCE_MS;
	for (bool told = false; lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) &&
				errno == EWOULDBLOCK && now_ms() < deadline && !cancel_requested();
	     told = true) {
		if (!told)
			progress_say(progress,
				     "learning sm_%u: waiting for another cudalived to finish "
				     "learning it",
				     table->arch);
		sleep_ms(LOCK_POLL_MS);
	}
	cache_load(table);
	return lock;
}

void cache_unlock(struct encoding_table *table, int lock)
{
	cache_save(table);
	close_indirect(&lock);
}
