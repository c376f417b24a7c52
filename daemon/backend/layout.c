#include "backend/layout.h"

#include <pthread.h>
#include <stdio.h>

#include "backend/helper.h"
#include "backend/reserve.h"
#include "base/file.h"
#include "cubin/digest.h"
#include "wire/channel.h"

/* Learning the layout needs two contexts, which take 524 MiB each on an H200. */
enum { LEARNING_MIB = 1200 };

struct entry {
	struct layout layout; /* all zero after a proof has failed */
	struct digest checksum;
};

/* Of several attaches at the same moment, one learns the layout while the others wait. */
static pthread_mutex_t learning = PTHREAD_MUTEX_INITIALIZER;

/* The library's first page has its build id. */
static struct error *find_path(const struct walk *walk, char **ret)
{
	char page[4096];
	struct digest digest;
	if (!walk_read(walk, walk->libcuda, page, sizeof page))
		return decline("cudalived cannot read the program's memory with process_vm_readv");
	digest_of(page, sizeof page, &digest);
	autofree char *folder = folder_of_cache();
	autofree char *build = hex_format(&digest, sizeof digest / 2);
	*ret = xasprintf("%s/layout-%d-%s", folder, LAYOUT_VERSION, build);
	return NULL;
}

static bool recall(const char *path, struct layout *ret)
{
	CLEANUP(bytes_free) struct bytes file = { 0 };
	autofree struct error *absent = file_read(path, sizeof(struct entry), &file);
	const struct entry *entry = (const void *)file.data;
	struct digest checksum;
	if (absent || file.size != sizeof *entry)
		return false;
	digest_of(&entry->layout, sizeof entry->layout, &checksum);
	*ret = entry->layout;
	return !memcmp(&checksum, &entry->checksum, sizeof checksum);
}

/* If the cache cannot be written, the layout is learned again at the next attach. */
static void keep(const char *path, const struct layout *layout)
{
	autofree char *folder = folder_of_cache();
	struct entry entry = { *layout };
	digest_of(&entry.layout, sizeof entry.layout, &entry.checksum);
	autofree struct error *err = folder_make_private(folder);
	if (!err)
		free(file_replace(path, &entry, sizeof entry));
}

static struct error *learn(const struct wire_status *status, uint32_t reserve_mib,
			   struct layout *ret)
{
	CLEANUP(helper_stop) struct helper helper = { 0 };
	const struct gpu_id *gpu;
	struct helper_reply reply;
	TRY(reserve_find_room(status, (uint64_t)LEARNING_MIB + reserve_mib, &gpu));
	TRY(helper_call(&helper, (struct helper_request){ HELPER_LEARN, *gpu }, &reply));
	*ret = reply.layout;
	/* Without the layout of graphs, no launch is redirected, but the agent does all else. */
	autofree struct error *unknown =
		helper_call(&helper, (struct helper_request){ HELPER_LEARN_GRAPHS, *gpu }, &reply);
	if (unknown)
		fprintf(stderr, "cudalived: the layout of graphs is unknown: %s\n",
			unknown->message);
	else
		ret->graph = reply.layout.graph;
	return NULL;
}

static struct error *obtain(struct walk *walk, const struct wire_status *status,
			    uint32_t reserve_mib, bool anew)
{
	autofree char *path = NULL;
	struct error *err = NULL;
	TRY(find_path(walk, &path));
	pthread_mutex_lock(&learning);
	if (anew || !recall(path, &walk->layout)) {
		walk->layout = (struct layout){ 0 };
		err = learn(status, reserve_mib, &walk->layout);
		if (!err || err->code == ERR_ROUTE)
			keep(path, &walk->layout);
	}
	pthread_mutex_unlock(&learning);
	if (!err && !walk->layout.newest_context)
		return error_new(ERR_ROUTE,
				 "this driver has failed the proof of the agent's route; "
				 "cudaliv doctor --self-test tells how, and tries again");
	return error_prefix(err, "the driver's layout could not be learned: ");
}

void layout_distrust(const struct walk *walk)
{
	autofree char *path = NULL;
	autofree struct error *err = find_path(walk, &path);
	if (!err)
		keep(path, &(struct layout){ 0 });
}

struct error *layout_find(struct walk *walk, const struct wire_status *status, uint32_t reserve_mib)
{
	return obtain(walk, status, reserve_mib, false);
}

struct error *layout_learn_anew(struct walk *walk, const struct wire_status *status,
				uint32_t reserve_mib)
{
	return obtain(walk, status, reserve_mib, true);
}
