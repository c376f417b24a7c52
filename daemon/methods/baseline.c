/*
 * source.baseline. A baseline lasts as long as its process, so a second watch uses the baseline
 * that the first has taken.
 */
#include "methods/baseline.h"

#include <unistd.h>

#include "base/procfs.h"
#include "compiler/python_text.h"
#include "methods/triton_source.h"

struct baseline {
	pid_t pid;
	uint64_t start_time;
	bool of_file;
	char *path; /* with its links resolved */
	struct source_snapshot snapshot;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct baseline *baselines;
static size_t baseline_count;

static char *resolve(const char *path)
{
	char *real = realpath(path, NULL);
	return real ? real : xstrdup(path);
}

/* find() and drop_ended() need the lock. */
static struct baseline *find(const struct target *target, const char *path)
{
	for (size_t i = 0; i < baseline_count; i++)
		if (baselines[i].pid == target->pid &&
		    baselines[i].start_time == target->start_time &&
		    !strcmp(baselines[i].path, path))
			return &baselines[i];
	return NULL;
}

static void drop_ended(void)
{
	for (size_t i = baseline_count; i--;) {
		struct baseline *baseline = &baselines[i];
		struct proc_stat stat;
		if (baseline->of_file ? targets_has(baseline->pid)
				      : proc_stat(baseline->pid, &stat) &&
						stat.start_time == baseline->start_time)
			continue;
		free(baseline->path);
		source_snapshot_free(&baseline->snapshot);
		*baseline = baselines[--baseline_count];
	}
}

static bool launches_kernels(const char *text)
{
	return strstr(text, "<<<") || strstr(text, "cudaLaunch") || strstr(text, "cuLaunch");
}

static bool was_saved_after_start(const struct source_snapshot *snapshot,
				  const struct target *target)
{
	struct timespec uptime;
	bool launches = false;
	for (size_t i = 0; i < snapshot->count; i++)
		launches |= launches_kernels(snapshot->files[i].text);
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	time_t age = uptime.tv_sec - (time_t)target->start_time / sysconf(_SC_CLK_TCK);
	/* The extra second allows for three values that were truncated to whole seconds. */
	return launches && snapshot->modified > time(NULL) - age + 1;
}

struct error *handle_baseline(struct call *call)
{
	CLEANUP(build_free) struct build build = { 0 };
	TRY(param_flags(call, &build.flags));
	TRY(build_read(&build, param_string(call, "path")));
	if (is_python(build.path))
		return triton_source_learn(call, &build);
	TRY(call_lock(call));
	const struct target *target = call->target;
	autofree char *path = resolve(build.path);
	CLEANUP(source_snapshot_free) struct source_snapshot snapshot = { 0 };
	if (build.kind == BUILD_SOURCE)
		snapshot = source_snapshot_take(&build);
	bool doubtful = !target_is_file(target) && was_saved_after_start(&snapshot, target);
	pthread_mutex_lock(&lock);
	drop_ended();
	struct baseline *earlier = find(target, path);
	bool taken = snapshot.count && !earlier;
	/* The first call may have lacked a flag, and with it some headers. */
	if (earlier)
		source_snapshot_complete(&earlier->snapshot, &snapshot);
	if (taken) {
		*APPEND(baselines, baseline_count) =
			(struct baseline){ target->pid, target->start_time, target_is_file(target),
					   TAKE(path), snapshot };
		snapshot = (struct source_snapshot){ 0 };
	}
	pthread_mutex_unlock(&lock);
	call->result = json_pack("{sb s[]}", "taken", taken, "warnings");
	if (taken && doubtful)
		add_warning(call->result,
			    "%s or a header was saved after the program started; if that changed a "
			    "launch, it goes unnoticed, so restart the program",
			    build.path);
	return NULL;
}

static bool same_headers(const struct source_snapshot *old, const struct source_snapshot *new)
{
	for (size_t i = 0; old->count == new->count &&i < old->count; i++)
		if (i != SNAPSHOT_SOURCE && strcmp(old->files[i].text, new->files[i].text) != 0)
			return false;
	return old->count == new->count;
}

static void compare(const struct source_snapshot *old, const struct build *build,
		    struct source_comparison *ret)
{
	const char *text = old->files[SNAPSHOT_SOURCE].text;
	ret->current = source_snapshot_take(build);
	if (!source_snapshot_equal(old, &ret->current))
		ret->changes = host_changes_find(old, &ret->current);
	ret->same_headers = same_headers(old, &ret->current);
	/* The flags are borrowed. */
	ret->baseline = (struct build){ xstrdup(build->path),
					BUILD_SOURCE,
					{ (uint8_t *)xstrdup(text), strlen(text) },
					.flags = build->flags };
}

void baseline_compare(const struct target *target, const struct build *build,
		      struct source_comparison *ret)
{
	autofree char *path = resolve(build->path);
	if (build->kind != BUILD_SOURCE)
		return;
	pthread_mutex_lock(&lock);
	const struct baseline *baseline = find(target, path);
	if (baseline)
		compare(&baseline->snapshot, build, ret);
	pthread_mutex_unlock(&lock);
	ret->lacks_baseline = !baseline && !target_is_file(target) &&
			      launches_kernels((char *)build->content.data);
}

struct error *source_comparison_check_current(const struct source_comparison *comparison,
					      const struct build *build)
{
	if (!comparison->current.count)
		return NULL;
	CLEANUP(source_snapshot_free) struct source_snapshot now = source_snapshot_take(build);
	if (source_snapshot_equal(&now, &comparison->current))
		return NULL;
	return error_new(ERR_BUSY,
			 "a header of %s was saved while it was compiled, so nothing was changed; "
			 "try again, as watch does by itself",
			 build->path);
}

void source_comparison_free(struct source_comparison *comparison)
{
	source_snapshot_free(&comparison->current);
	host_changes_free(&comparison->changes);
	comparison->baseline.flags = (struct flags){ 0 };
	build_free(&comparison->baseline);
}
