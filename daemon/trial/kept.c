#include "trial/kept.h"

#include "base/cancel.h"
#include "base/procfs.h"

/* Each replay has a sandbox, with a CUDA context. */
enum { MOST_REPLAYS = 3, MOST_KEPT = 64, LOCK_MS = 120000, IDLE_MS = 600000 };
#define MOST_KEPT_BYTES (UINT64_C(1) << 30)

/* Each entry has either a replay or a failure. The most recently used entry comes last. */
struct kept_replay {
	uint64_t address, module, hash[2];
	uint64_t launches; /* the kernel's launch count at the time of the capture */
	double taken_at, used_at;
	struct replay *replay;
	struct error *failure;
};

static void drop(struct kept_replays *kept, size_t index)
{
	struct kept_replay *item = &kept->items[index];
	if (item->replay)
		replay_free(item->replay);
	free(item->replay);
	free(item->failure);
	memmove(item, item + 1, (--kept->count - index) * sizeof *item);
}

void kept_replays_free(struct kept_replays *kept)
{
	while (kept->count)
		drop(kept, 0);
	free(kept->items);
	pthread_mutex_destroy(&kept->lock);
}

/*
 * A request that must keep the target's lock cannot wait here: the request that is using the
 * replays may need that lock.
 */
struct error *kept_lock(struct kept_replays *kept, struct program_lock *lock)
{
	lock_release(lock);
	if (lock->is_held ? !pthread_mutex_trylock(&kept->lock) : cancel_lock(&kept->lock, LOCK_MS))
		return NULL;
	TRY(cancel_check());
	return error_new(ERR_BUSY, "another command is using the sandbox; try again");
}

void kept_unlock(struct kept_replays *kept)
{
	pthread_mutex_unlock(&kept->lock);
}

void kept_drop_idle(struct kept_replays *kept)
{
	if (pthread_mutex_trylock(&kept->lock))
		return;
	for (size_t i = kept->count; i--;) {
		const struct replay *replay = kept->items[i].replay;
		if (now_ms() > kept->items[i].used_at + IDLE_MS ||
		    (replay && !proc_stat(replay->place.program, &(struct proc_stat){ 0 })))
			drop(kept, i);
	}
	pthread_mutex_unlock(&kept->lock);
}

static bool is_of(const struct kept_replay *item, const struct function *kernel)
{
	return item->address == kernel->elf.address && item->module == kernel->module->info.id &&
	       !memcmp(item->hash, kernel->module->image->hash, sizeof item->hash);
}

/*
 * A timeout is remembered until the kernel is launched again. Waiting anew would only cost time at
 * each save of the file.
 */
static bool still_holds(const struct kept_replay *item, const struct function *kernel,
			double since_ms)
{
	if (since_ms)
		return item->taken_at >= since_ms;
	return !item->failure || item->failure->code == ERR_UNTRUSTED ||
	       (item->failure->code == ERR_TIMEOUT && item->launches == kernel->launches);
}

/* Drops old entries to leave room for one more. */
static void make_room(struct kept_replays *kept)
{
	uint64_t bytes = 0;
	size_t replays = 0;
	for (size_t i = kept->count; i--;) {
		const struct replay *replay = kept->items[i].replay;
		replays += replay != NULL;
		bytes += replay ? replay->capture.size : 0;
		if ((replay && (replays >= MOST_REPLAYS || bytes > MOST_KEPT_BYTES)) ||
		    kept->count - i >= MOST_KEPT)
			drop(kept, i);
	}
}

static struct kept_replay take(const struct function *kernel, const struct taking *taking)
{
	struct kept_replay item = { kernel->elf.address, kernel->module->info.id,
				    .launches = kernel->launches, .taken_at = now_ms(),
				    .replay = xcalloc(1, sizeof *item.replay) };
	memcpy(item.hash, kernel->module->image->hash, sizeof item.hash);
	item.failure = take_replay(taking, item.replay);
	memory_free(&item.replay->capture.before);
	memory_free(&item.replay->capture.after);
	if (item.failure) {
		replay_free(item.replay);
		free(TAKE(item.replay));
	}
	return item;
}

struct error *kept_replay_of(struct kept_replays *kept, const struct function *kernel,
			     const struct taking *taking, double since_ms, struct replay **ret)
{
	struct kept_replay item = { 0 };
	for (size_t i = kept->count; i--;) {
		struct kept_replay *each = &kept->items[i];
		if (!is_of(each, kernel))
			continue;
		if (still_holds(each, kernel, since_ms)) {
			item = *each;
			*each = (struct kept_replay){ 0 };
		}
		drop(kept, i);
	}
	if (!item.address) {
		make_room(kept);
		item = take(kernel, taking);
	}
	item.used_at = now_ms();
	*APPEND(kept->items, kept->count) = item;
	*ret = item.replay;
	return item.failure ? error_new(item.failure->code, "%s", item.failure->message) : NULL;
}
