/*
 * An entry is one file, named after the SHA-256 of the program's identity, its arguments and its
 * input. It appears by a rename and carries a checksum, so daemons share the folder without locks.
 * Its modification time is that of its last use.
 */
#include "sass/tool_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sha2.h>

#include "base/file.h"
#include "cubin/digest.h"
#include "sass/standby.h"

/* The version in MAGIC goes up with every change to the header, or to what the key is made of. */
#define MAGIC "cudalive-tools 2"

/* Small entries count as LEAST_COST, which bounds their number too. */
enum { CAPACITY = 256 << 20, LARGEST_ENTRY = CAPACITY / 8, LEAST_COST = 32 << 10 };
/* Scanning the folder is slow, so each eviction frees this much more than is needed. */
enum { SPARE_ROOM = 4 << 20 };

/* An entry's header. The program's output follows it, and then the program's errors. */
struct header {
	char magic[16];
	struct digest checksum; /* of all that follows it */
	char key[2 * SHA256_DIGEST_LENGTH];
	uint64_t succeeded, out_size;
};

static void hash_field(SHA2_CTX *context, const void *data, size_t size)
{
	SHA256Update(context, (const uint8_t *)&size, sizeof size);
	if (size)
		SHA256Update(context, data, size);
}

static char *finish_key(SHA2_CTX *context)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256Final(digest, context);
	return hex_format(digest, sizeof digest);
}

static bool is_script(const char *program)
{
	uint8_t start[2];
	struct bytes bytes = { start, sizeof start };
	autofree struct error *err = file_read_start(program, &bytes);
	return err || bytes.size < sizeof start || memcmp(start, "#!", sizeof start) == 0;
}

struct identity {
	uint64_t inode, size, seconds, nanoseconds;
	struct digest version;
};

/*
 * Identifies the program by its file and its --version. A script is asked for its version each
 * time, since only that tells which program the script runs.
 */
static bool identify(const char *program, struct identity *ret)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct identity last;
	struct stat file;
	if (stat(program, &file))
		return false;
	*ret = (struct identity){ file.st_ino, (uint64_t)file.st_size,
				  (uint64_t)file.st_mtim.tv_sec, (uint64_t)file.st_mtim.tv_nsec };
	pthread_mutex_lock(&lock);
	ret->version = last.version;
	bool known = memcmp(ret, &last, sizeof last) == 0;
	pthread_mutex_unlock(&lock);
	if (known && !is_script(program))
		return true;
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	autofree struct error *err =
		tool_run((const char *[]){ program, "--version", NULL }, NULL, NULL, &output);
	if (err || !output.succeeded)
		return false;
	digest_of(output.out.data, output.out.size, &ret->version);
	pthread_mutex_lock(&lock);
	last = *ret;
	pthread_mutex_unlock(&lock);
	return true;
}

/* Hashes the program's identity and arguments. Returns NULL if it cannot be identified. */
static char *key_of_command(const char *const argv[])
{
	struct identity identity;
	if (!identify(*argv, &identity))
		return NULL;
	SHA2_CTX context;
	SHA256Init(&context);
	hash_field(&context, &identity, sizeof identity);
	for (; *argv; argv++)
		hash_field(&context, *argv, strlen(*argv));
	return finish_key(&context);
}

static char *key_of_entry(const char *command_key, const struct bytes *input)
{
	SHA2_CTX context;
	SHA256Init(&context);
	hash_field(&context, MAGIC, strlen(MAGIC));
	hash_field(&context, command_key, strlen(command_key));
	hash_field(&context, input->data, input->size);
	return finish_key(&context);
}

/*
 * Returns the cache's folder, or NULL unless it is closed to other users: entries hold the user's
 * code.
 */
static char *find_folder(void)
{
	autofree char *parent = folder_of_cache();
	autofree char *folder = path_under(parent, "outputs");
	autofree struct error *err = folder_make_private(parent);
	struct stat found;
	if (!err)
		err = folder_make(folder);
	if (err || lstat(folder, &found) || !S_ISDIR(found.st_mode) || found.st_uid != geteuid() ||
	    found.st_mode & (S_IRWXG | S_IRWXO))
		return NULL;
	return TAKE(folder);
}

static struct digest checksum(const struct bytes *entry)
{
	size_t start = offsetof(struct header, key);
	struct digest sum;
	digest_of(entry->data + start, entry->size - start, &sum);
	return sum;
}

/* Copies the text with a NUL after it, as tool_run() gives it. */
static struct bytes copy_text(const uint8_t *data, size_t size)
{
	return (struct bytes){ memcpy(xcalloc(size + 1, 1), data, size), size };
}

static bool load(const char *path, const char *key, struct tool_output *ret)
{
	CLEANUP(bytes_free) struct bytes entry = { 0 };
	free(file_read(path, LARGEST_ENTRY, &entry));
	const struct header *header = (void *)entry.data;
	if (entry.size < sizeof *header)
		return false;
	const uint8_t *texts = entry.data + sizeof *header;
	size_t size = entry.size - sizeof *header;
	struct digest sum = checksum(&entry);
	if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0 ||
	    memcmp(&header->checksum, &sum, sizeof sum) != 0 ||
	    memcmp(header->key, key, sizeof header->key) != 0 || header->out_size > size)
		return false;
	*ret = (struct tool_output){
		.out = copy_text(texts, header->out_size),
		.err = copy_text(texts + header->out_size, size - header->out_size),
		.succeeded = header->succeeded,
		.exited = true,
	};
	utimensat(AT_FDCWD, path, NULL, 0);
	return true;
}

struct resident {
	char *name;
	double used;
	uint64_t cost;
};

static int compare_newest_first(const void *one, const void *other)
{
	const struct resident *a = one, *b = other;
	return (a->used < b->used) - (a->used > b->used);
}

/* Removes the files used longest ago, among them any that a killed daemon left half written. */
static void make_room(const char *folder, uint64_t wanted)
{
	autofree struct resident *files = NULL;
	size_t count = 0;
	DIR *listing = opendir(folder);
	if (!listing)
		return;
	for (struct dirent *entry; (entry = readdir(listing));) {
		struct stat file;
		if (fstatat(dirfd(listing), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(file.st_mode))
			*APPEND(files, count) = (struct resident){
				xstrdup(entry->d_name),
				(double)file.st_mtim.tv_sec + (double)file.st_mtim.tv_nsec / 1e9,
				MAX((uint64_t)file.st_size, LEAST_COST),
			};
	}
	if (count)
		qsort(files, count, sizeof *files, compare_newest_first);
	uint64_t total = wanted;
	for (size_t i = 0; i < count; i++) {
		total += files[i].cost;
		if (total > CAPACITY)
			unlinkat(dirfd(listing), files[i].name, 0);
		free(files[i].name);
	}
	closedir(listing);
}

static void store(const char *folder, const char *key, const struct tool_output *output)
{
	struct header header = { MAGIC, .succeeded = output->succeeded,
				 .out_size = output->out.size };
	size_t size = sizeof header + output->out.size + output->err.size;
	if (size > LARGEST_ENTRY)
		return;
	CLEANUP(bytes_free) struct bytes entry = { xcalloc(size, 1), size };
	memcpy(header.key, key, sizeof header.key);
	uint8_t *end = mempcpy(entry.data, &header, sizeof header);
	end = mempcpy(end, output->out.data, output->out.size);
	memcpy(end, output->err.data, output->err.size);
	((struct header *)(void *)entry.data)->checksum = checksum(&entry);
	static atomic_llong spare;
	long long cost = (long long)MAX(size, LEAST_COST);
	if (atomic_fetch_sub(&spare, cost) < cost) {
		spare = SPARE_ROOM;
		make_room(folder, (uint64_t)cost + SPARE_ROOM);
	}
	autofree char *path = path_under(folder, key);
	free(file_replace(path, entry.data, entry.size));
}

static bool would_recur(const struct tool_output *output, const char *lasting_failure)
{
	return output->succeeded || (output->exited && lasting_failure &&
				     strstr((char *)output->err.data, lasting_failure));
}

struct error *tool_run_cached(const struct tool_call *call, struct tool_output *ret)
{
	CLEANUP(words_free) struct words command = { 0 };
	autofree char *program = NULL;
	TRY(tool_find(*call->argv, &program));
	words_add(&command, "%s", program);
	for (const char *const *word = call->argv + 1; *word; word++)
		words_add(&command, "%s", *word);
	const char *const *argv = (const char *const *)command.items;
	autofree char *command_key = key_of_command(argv);
	autofree char *folder = command_key ? find_folder() : NULL;
	autofree char *key = folder ? key_of_entry(command_key, &call->input) : NULL;
	autofree char *path = key ? path_under(folder, key) : NULL;
	if (key && load(path, key, ret))
		return NULL;
	TRY(command_key && call->sentinel
		    ? standby_run(command_key, argv, &call->input, call->sentinel, ret)
		    : tool_run(argv, &call->input, NULL, ret));
	if (key && would_recur(ret, call->lasting_failure))
		store(folder, key, ret);
	return NULL;
}
