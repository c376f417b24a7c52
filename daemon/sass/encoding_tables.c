#include "sass/encoding_tables.h"

#include <math.h>
#include <pthread.h>

#include "base/cancel.h"
#include "base/file.h"
#include "sass/cache.h"
#include "sass/oracle.h"

enum { FIRST_ARCH = 70, LAST_ARCH = 255 };

static struct slot {
	struct encoding_table table;
	pthread_mutex_t lock;
} slots[LAST_ARCH + 1];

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
