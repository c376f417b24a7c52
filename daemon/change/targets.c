#include "change/targets.h"

#include "base/cancel.h"
#include "base/procfs.h"

enum { MOST_TARGETS = 128, LOCK_TIMEOUT_S = 120 };

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static struct target *targets[MOST_TARGETS];
static size_t target_count;

void (*targets_before_unlock)(struct target *);

void target_pin(struct target *target)
{
	pthread_mutex_lock(&registry);
	target->pins++;
	pthread_mutex_unlock(&registry);
}

void target_unpin(struct target *target)
{
	pthread_mutex_lock(&registry);
	bool last = --target->pins == 0;
	pthread_mutex_unlock(&registry);
	if (!last)
		return;
	pthread_mutex_destroy(&target->lock);
	bytes_free(&target->waiter.names);
	free(target->waiter.error);
	kept_replays_free(&target->replays);
	free(target->command);
	free(target);
}

static void unreference(struct target *target)
{
	pthread_mutex_lock(&registry);
	bool last = --target->references == 0;
	pthread_mutex_unlock(&registry);
	if (!last)
		return;
	program_free(&target->program);
	target_unpin(target);
}

bool target_is_file(const struct target *target)
{
	return target->pid >= FIRST_FILE_NUMBER;
}

static bool has_exited(const struct target *target)
{
	struct proc_stat stat;
	if (target_is_file(target))
		return false;
	return (target->live && live_state(target->live).condition == LIVE_EXITED) ||
	       !proc_stat(target->pid, &stat) || stat.start_time != target->start_time;
}

bool target_try_lock(struct target *target)
{
	return pthread_mutex_trylock(&target->lock) == 0;
}

void target_unlock(struct target *target)
{
	if (target->live) {
		targets_before_unlock(target);
		live_end_request(target->live);
	}
	pthread_mutex_unlock(&target->lock);
}

static struct error *detached(pid_t pid)
{
	if (pid >= FIRST_FILE_NUMBER)
		return error_new(ERR_NOT_ATTACHED,
				 "the file has just been closed; run cudaliv open again");
	return error_new(ERR_NOT_ATTACHED,
			 "process %d has just been detached; run cudaliv attach %d", pid, pid);
}

/* Consumes a reference to the target unless it succeeds. */
static struct error *lock(struct target *target, struct target **ret)
{
	pid_t pid = target->pid;
	if (!cancel_lock(&target->lock, LOCK_TIMEOUT_S * 1000.)) {
		unreference(target);
		return error_new(
			ERR_BUSY,
			"other commands have kept process %d busy for %d s; try again later", pid,
			LOCK_TIMEOUT_S);
	}
	if (!target->removed) {
		*ret = target;
		return NULL;
	}
	targets_unlock(&target);
	return detached(pid);
}

struct error *target_relock(struct target *target)
{
	pthread_mutex_lock(&registry);
	bool is_open = target->references;
	target->references += is_open;
	pthread_mutex_unlock(&registry);
	return is_open ? lock(target, &target) : detached(target->pid);
}

void targets_unlock(struct target **target)
{
	if (!*target)
		return;
	target_unlock(*target);
	unreference(TAKE(*target));
}

void targets_remove(struct target *target)
{
	pthread_mutex_lock(&registry);
	size_t kept = 0;
	for (size_t i = 0; i < target_count; i++)
		if (targets[i] != target)
			targets[kept++] = targets[i];
	target->references -= target_count - kept;
	target_count = kept;
	pthread_mutex_unlock(&registry);
	target->removed = true;
}

size_t targets_list(struct target ***ret)
{
	pthread_mutex_lock(&registry);
	size_t count = target_count;
	*ret = xmemdup(targets, count * sizeof(struct target *));
	for (size_t i = 0; i < count; i++)
		targets[i]->references++;
	pthread_mutex_unlock(&registry);
	return count;
}

void targets_unlist(struct target **list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		unreference(list[i]);
	free(list);
}

/* A target that has exited stays listed until the next attach, so that status can report it. */
static void remove_all(bool only_exited)
{
	struct target **list;
	size_t count = targets_list(&list);
	for (size_t i = 0; i < count; i++) {
		if ((!only_exited || has_exited(list[i])) && target_try_lock(list[i])) {
			targets_remove(list[i]);
			target_unlock(list[i]);
		}
	}
	targets_unlist(list, count);
}

void targets_close_all(void)
{
	remove_all(false);
}

static struct target *find(pid_t pid)
{
	for (size_t i = target_count; i--;)
		if (targets[i]->pid == pid)
			return targets[i];
	return NULL;
}

static struct target *find_file(const char *path)
{
	for (size_t i = 0; i < target_count; i++)
		if (target_is_file(targets[i]) && strcmp(targets[i]->command, path) == 0)
			return targets[i];
	return NULL;
}

/* Makes a target that is locked from the start, so that other threads only lock it once open. */
static struct target *make_locked(pid_t pid, uint64_t start_time, const char *command)
{
	struct target *target = xcalloc(1, sizeof *target);
	target->pid = pid;
	target->start_time = start_time;
	target->command = xstrdup(command);
	target->references = target->pins = 1;
	target->replays = KEPT_REPLAYS;
	pthread_mutex_init(&target->lock, NULL);
	target_try_lock(target);
	return target;
}

struct target *target_open_private(const char *path)
{
	struct target *target = make_locked(FIRST_FILE_NUMBER, 0, path);
	target->references++;
	return target;
}

void target_close_private(struct target **target)
{
	if (*target)
		unreference(TAKE(*target));
}

/* A pid of 0 stands for the file whose path is the command. */
static struct error *claim(pid_t pid, uint64_t start_time, const char *command, struct target **ret)
{
	static pid_t next_file = FIRST_FILE_NUMBER;
	remove_all(true);
	pthread_mutex_lock(&registry);
	struct target *target = pid ? find(pid) : find_file(command);
	bool fresh = !target && target_count < MOST_TARGETS;
	if (fresh)
		*ret = target = targets[target_count++] =
			make_locked(pid ? pid : next_file++, start_time, command);
	if (target)
		target->references++;
	pthread_mutex_unlock(&registry);
	if (!target)
		return error_new(ERR_LIMIT, "%d targets are attached already; detach one",
				 MOST_TARGETS);
	return fresh ? NULL : lock(target, ret);
}

struct error *targets_claim(pid_t pid, struct target **ret)
{
	struct proc_stat stat = { 0 };
	if (pid >= FIRST_FILE_NUMBER)
		return error_new(ERR_NO_PROCESS,
				 "there is no process %d; cudaliv ps lists those that use CUDA",
				 pid);
	proc_stat(pid, &stat);
	autofree char *command = proc_command_line(pid);
	return claim(pid, stat.start_time, command ? command : "", ret);
}

struct error *targets_claim_file(const char *path, struct target **ret)
{
	return claim(0, 0, path, ret);
}

static struct error *none_attached(void)
{
	autofree pid_t *patched = NULL;
	if (journal_list_processes(&patched))
		return error_new(
			ERR_NOT_ATTACHED,
			"no process is attached, but process %d has patches; run cudaliv attach %d",
			*patched, *patched);
	return error_new(ERR_NOT_ATTACHED,
			 "no process is attached; run cudaliv attach PID (cudaliv ps lists them)");
}

static struct error *choose(pid_t *ret)
{
	struct target **list;
	size_t count = targets_list(&list), living = 0;
	autofree char *choices = NULL;
	for (size_t i = 0; i < count; i++) {
		bool alive = count == 1 || !has_exited(list[i]);
		if (alive || !living)
			*ret = list[i]->pid;
		if (alive)
			append_text(&choices, "%s%d", living++ ? ", " : "", list[i]->pid);
		if (target_is_file(list[i]))
			append_text(&choices, " for %s", list[i]->command);
	}
	targets_unlist(list, count);
	if (living > 1)
		return error_new(ERR_AMBIGUOUS,
				 "there are several targets (%s); pick one with -p PID", choices);
	return count ? NULL : none_attached();
}

struct error *targets_lock(pid_t pid, struct target **ret)
{
	if (!pid)
		TRY(choose(&pid));
	pthread_mutex_lock(&registry);
	struct target *target = find(pid);
	if (target)
		target->references++;
	pthread_mutex_unlock(&registry);
	if (!target)
		return error_new(ERR_NOT_ATTACHED,
				 "process %d is not attached; run cudaliv attach %d", pid, pid);
	return lock(target, ret);
}

void targets_drop_idle_replays(void)
{
	pthread_mutex_lock(&registry);
	for (size_t i = 0; i < target_count; i++)
		kept_drop_idle(&targets[i]->replays);
	pthread_mutex_unlock(&registry);
}

bool targets_has(pid_t pid)
{
	pthread_mutex_lock(&registry);
	bool found = find(pid);
	pthread_mutex_unlock(&registry);
	return found;
}

bool targets_empty(void)
{
	pthread_mutex_lock(&registry);
	bool empty = !target_count;
	pthread_mutex_unlock(&registry);
	return empty;
}

bool targets_file_is_locked(void)
{
	struct target **list;
	size_t count = targets_list(&list);
	bool locked = false;
	for (size_t i = 0; i < count; i++) {
		if (!target_is_file(list[i]))
			continue;
		if (target_try_lock(list[i]))
			target_unlock(list[i]);
		else
			locked = true;
	}
	targets_unlist(list, count);
	return locked;
}
