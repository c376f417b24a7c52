#include "sass/encoding_table.h"

#include <math.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>

#include "base/cancel.h"
#include "base/file.h"
#include "sass/cache.h"
#include "sass/oracle.h"

enum { FIRST_ARCH = 70, LAST_ARCH = 255 };

static struct slot {
	struct encoding_table table;
	pthread_mutex_t lock;
} slots[LAST_ARCH + 1];

void progress_say(const struct progress *progress, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *text = xvasprintf(format, args);
	va_end(args);
	if (progress)
		progress->report(progress, text);
}

static void make_locks(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
		pthread_mutex_init(&slots[i].lock, NULL);
}

static struct error *open_encoding_table(struct encoding_table *table)
{
	autofree char *version = NULL;
	autofree char *folder = folder_of_cache();
	TRY(oracle_version(&version));
	table->cache_path = xasprintf("%s/sm_%u-nvdisasm-%s.forms", folder, table->arch, version);
	cache_load(table);
	return NULL;
}

struct error *encoding_table_lock(uint32_t arch, struct encoding_table **ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (arch < FIRST_ARCH || arch > LAST_ARCH)
		return error_new(ERR_INVALID_PARAMS,
				 "sm_%u is not supported; cudalive knows the 16-byte instructions "
				 "of sm_70 and later",
				 arch);
	pthread_once(&once, make_locks);
	if (!cancel_lock(&slots[arch].lock, INFINITY))
		return cancel_check();
	*ret = &slots[arch].table;
	(*ret)->arch = arch;
	return (*ret)->cache_path ? NULL : open_encoding_table(*ret);
}

void encoding_table_unlock(struct encoding_table **table)
{
	if (!*table)
		return;
	cache_save(*table);
	pthread_mutex_unlock(&slots[(*table)->arch].lock);
	*table = NULL;
}

static int compare_sets(const void *a, const void *b)
{
	return strcmp(((const struct form_set *)a)->shape, ((const struct form_set *)b)->shape);
}

const struct form_set *encoding_table_forms(const struct encoding_table *table, const char *shape)
{
	struct form_set **found =
		tfind(&(struct form_set){ .shape = shape }, &table->by_shape, compare_sets);
	return found ? *found : NULL;
}

void encoding_table_add_form(struct encoding_table *table, const struct form *form)
{
	struct form *copy = *APPEND(table->forms, table->form_count) = xmemdup(form, sizeof *form);
	struct form_set *set = (struct form_set *)encoding_table_forms(table, form->shape);
	if (!set) {
		set = xmemdup(&(struct form_set){ .shape = copy->shape }, sizeof *set);
		tsearch(set, &table->by_shape, compare_sets);
	}
	struct form **place = APPEND(set->forms, set->count);
	for (; place > set->forms && place[-1]->origin > form->origin; place--)
		*place = place[-1];
	*place = copy;
	table->unsaved = true;
}

void encoding_table_add_seed(struct encoding_table *table, word_t word, const char *shape,
			     enum origin origin)
{
	struct seed *seed = APPEND(table->seeds, table->seed_count);
	seed->word = word;
	seed->origin = origin;
	snprintf(seed->shape, sizeof seed->shape, "%s", shape);
	table->unsaved = true;
}

struct encoding encoding_table_encode(const struct encoding_table *table,
				      const struct instruction *instruction, uint64_t address)
{
	const struct form_set *set = encoding_table_forms(table, instruction->shape);
	struct encoding best = { .misfit = MISFIT_RANGE };
	for (size_t i = 0; set && i < set->count && best.misfit; i++) {
		struct encoding next = { set->forms[i] };
		next.misfit =
			form_encode(next.form, instruction, address, &next.word, &next.culprit);
		if (!best.form || next.misfit < best.misfit)
			best = next;
	}
	return best;
}
