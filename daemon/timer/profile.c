#include "timer/profile.h"

#include "engine/redirects.h"
#include "timer/labels.h"

/*
 * A timed launch costs a program up to 5 microseconds, so LAUNCHES_PER_MS cost it 2% of its time.
 */
enum { LAUNCHES_PER_MS = 4, FEWEST_LAUNCHES = 5000, NAP_MS = 20 };

#define OWN_PREFIX "cudalive_"

struct tallies {
	struct launch_tally *items; /* by address */
	size_t count;
};

static void tallies_free(struct tallies *tallies)
{
	free(tallies->items);
}

static struct error *count_launches(struct program_lock *lock, struct tallies *ret)
{
	TRY(lock_begin(lock));
	const struct catalog *catalog = &lock->program->catalog;
	for (size_t i = 0; i < catalog->loaded_count; i++)
		if (catalog->loaded[i]->launches)
			*APPEND(ret->items, ret->count) =
				(struct launch_tally){ catalog->loaded[i]->elf.address,
						       catalog->loaded[i]->launches };
	launch_tallies_sort(ret->items, ret->count);
	return NULL;
}

static struct error *start_recording(struct profile *profile, double left_ms)
{
	uint64_t most = MAX((uint64_t)profile->duration_ms * LAUNCHES_PER_MS, FEWEST_LAUNCHES);
	return recorder_start(&profile->recorder,
			      (struct recording_request){
				      .most_launches = profile->times_all
							       ? MOST_RECORDED_LAUNCHES
							       : MIN(most, MOST_RECORDED_LAUNCHES),
				      .most_ms = (uint32_t)left_ms + NAP_MS });
}

static struct error *tend_recording(struct profile *profile, double left_ms)
{
	struct recorder *recorder = &profile->recorder;
	struct recording_report report;
	enum time_source source = recorder->source;
	TRY(recording_ask(recorder->live, recorder, &report));
	if (!report.is_over &&
	    !(recording_is_awaited(recorder->live) && left_ms < profile->duration_ms / 2.))
		return NULL;
	TRY(recorder_finish(recorder, &profile->recording));
	return source == recorder->source ? NULL : start_recording(profile, left_ms);
}

static struct error *watch(struct profile *profile, struct tallies *before, struct tallies *after)
{
	struct recorder *recorder = &profile->recorder;
	TRY(lock_begin(recorder->lock));
	TRY(start_recording(profile, profile->duration_ms));
	TRY(count_launches(recorder->lock, before));
	double start = now_ms(), end = start + profile->duration_ms;
	while (now_ms() < end) {
		if (recorder->is_running)
			TRY(tend_recording(profile, end - now_ms()));
		TRY(recorder_nap(recorder, MAX(MIN(end - now_ms(), NAP_MS), 0)));
	}
	TRY(count_launches(recorder->lock, after));
	profile->window_ms = now_ms() - start;
	return recorder->is_running ? recorder_finish(recorder, &profile->recording) : NULL;
}

static void row_free(struct profile_row *row)
{
	free(row->name);
	free(row->label);
	sample_free(&row->times);
}

static struct profile_row *add_row(struct profile *profile, const char *mangled, uint32_t device)
{
	struct profile_row *row = APPEND(profile->rows, profile->row_count);
	*row = (struct profile_row){ demangle(mangled), .device = device };
	return row;
}

static void add_counted_rows(struct profile *profile, const struct tallies *before,
			     const struct tallies *after)
{
	const struct program *program = profile->recorder.lock->program;
	for (const struct launch_tally *now = after->items; now < after->items + after->count;
	     now++) {
		uint64_t earlier = launch_tallies_find(before->items, before->count, now->address);
		struct function *function = catalog_at(&program->catalog, now->address);
		if (now->launches == earlier)
			continue;
		const struct patch *patch =
			patch_list_lasting_near(&program->patches, now->address);
		struct profile_row *row =
			add_row(profile, function->elf.name, function->module->info.device);
		row->address = now->address;
		/* Another kernel may have come to that address. */
		row->launches = now->launches - (earlier < now->launches ? earlier : 0);
		row->patch = patch ? patch->id : 0;
	}
}

static int compare_address(const void *address, const void *row)
{
	uint64_t a = *(const uint64_t *)address, b = ((const struct profile_row *)row)->address;
	return (a > b) - (a < b);
}

/*
 * Returns the row of each of the recording's kernels, or SIZE_MAX for cudalive's own. It adds a row
 * for each kernel that no hook has counted.
 */
static size_t *find_rows(struct profile *profile)
{
	const struct recording *recording = &profile->recording;
	size_t counted = profile->row_count;
	size_t *rows_by_kernel = xcalloc(recording->kernel_count, sizeof(size_t));
	for (size_t i = 0; i < recording->kernel_count; i++) {
		const struct timed_kernel *kernel = &recording->kernels[i];
		const struct profile_row *row =
			counted ? bsearch(&kernel->address, profile->rows, counted, sizeof *row,
					  compare_address)
				: NULL;
		if (!row && !starts_with(kernel->name, OWN_PREFIX))
			row = add_row(profile, kernel->name, kernel->facts.device);
		rows_by_kernel[i] = row ? (size_t)(row - profile->rows) : SIZE_MAX;
	}
	return rows_by_kernel;
}

struct share {
	struct sample times;
	double total_us, longest_us;
	const uint32_t *grid; /* of the longest */
};

static void add_times(struct profile *profile, const size_t *rows_by_kernel)
{
	const struct recording *recording = &profile->recording;
	bool pools = profile->recorder.source == SOURCE_CUPTI;
	autofree struct share *shares = xcalloc(recording->kernel_count, sizeof *shares);
	autofree double *most = xcalloc(profile->row_count, sizeof *most);
	for (size_t i = 0; i < recording->launch_count; i++) {
		const struct recorded_launch *launch = &recording->launches[i];
		struct share *share = &shares[launch->kernel];
		double us = *APPEND(share->times.values, share->times.count) = launch_us(launch);
		share->total_us += us;
		share->grid = us >= share->longest_us ? launch->grid : share->grid;
		share->longest_us = MAX(share->longest_us, us);
	}
	for (size_t i = 0; i < recording->kernel_count; i++) {
		const struct recorded_kernel *facts = &recording->kernels[i].facts;
		const struct share *share = &shares[pools ? facts->first_namesake : i];
		size_t index = rows_by_kernel[i];
		if (index == SIZE_MAX || !share->times.count)
			continue;
		struct profile_row *row = &profile->rows[index];
		sample_add_all(&row->times, &share->times);
		row->has_namesake |= pools && facts->has_namesake;
		if (share->total_us >= most[index]) {
			most[index] = share->total_us;
			row->shape = facts;
			row->grid = share->grid;
		}
	}
	for (size_t i = 0; i < recording->kernel_count; i++)
		sample_free(&shares[i].times);
}

static int compare_starts(const void *one, const void *other)
{
	uint64_t a = ((const struct recorded_launch *)one)->start,
		 b = ((const struct recorded_launch *)other)->start;
	return (a > b) - (a < b);
}

/*
 * Returns the GPU's busy time as a fraction of its kernels' summed time, which counts overlaps
 * twice.
 */
static double unshared(const struct recording *recording, uint32_t device)
{
	uint64_t sum = 0, covered = 0, end = 0;
	for (const struct recorded_launch *launch = recording->launches;
	     launch < recording->launches + recording->launch_count; launch++) {
		if (recording->kernels[launch->kernel].facts.device != device)
			continue;
		sum += launch->end - launch->start;
		covered += MAX(launch->end, end) - MAX(launch->start, end);
		end = MAX(launch->end, end);
	}
	return sum ? (double)covered / (double)sum : 1;
}

static void weigh(struct profile *profile)
{
	double busy_us[WIRE_MAX_DEVICES] = { 0 }, idle = 0;
	uint64_t counted = 0, timed = 0, devices = 0;
	struct profile_row *end = profile->rows + profile->row_count;
	for (const struct profile_row *row = profile->rows; row < end; row++) {
		counted += row->launches;
		timed += row->address ? row->times.count : 0;
	}
	for (struct profile_row *row = profile->rows; row < end; row++) {
		if (!row->address)
			row->launches =
				row->times.count * MAX(counted, MAX(timed, 1)) / MAX(timed, 1);
		row->busy_us =
			row->times.count ? sample_mean(&row->times) * (double)row->launches : 0;
		busy_us[row->device % WIRE_MAX_DEVICES] += row->busy_us;
	}
	for (uint32_t i = 0; i < WIRE_MAX_DEVICES; i++) {
		if (busy_us[i] <= 0)
			continue;
		devices++;
		idle += MAX(1 - busy_us[i] * unshared(&profile->recording, i) / 1000 /
					    profile->window_ms,
			    0);
	}
	profile->idle = devices ? idle / (double)devices : -1;
}

static int compare_rows(const void *one, const void *other)
{
	const struct profile_row *a = one, *b = other;
	if (a->busy_us != b->busy_us)
		return a->busy_us < b->busy_us ? 1 : -1;
	return a->launches != b->launches ? (a->launches < b->launches ? 1 : -1)
					  : strcmp(a->name, b->name);
}

static void label_rows(struct profile *profile, const size_t *rows_by_kernel)
{
	CLEANUP(words_free) struct words names = { 0 };
	CLEANUP(words_free) struct words labels = { 0 };
	for (size_t i = 0; i < profile->row_count; i++)
		words_add(&names, "%s", profile->rows[i].name);
	labels_make(&names, &labels);
	for (size_t i = 0; i < profile->row_count; i++)
		profile->rows[i].label = xstrdup(labels.items[i]);
	for (size_t i = 0; i < profile->recording.kernel_count; i++) {
		size_t row = rows_by_kernel[i];
		words_add(&profile->labels, "%s", row == SIZE_MAX ? "" : profile->rows[row].label);
	}
}

struct error *profile_take(struct profile *profile)
{
	CLEANUP(tallies_free) struct tallies before = { 0 };
	CLEANUP(tallies_free) struct tallies after = { 0 };
	struct recording *recording = &profile->recording;
	TRY(watch(profile, &before, &after));
	add_counted_rows(profile, &before, &after);
	lock_release(profile->recorder.lock);
	if (recording->launch_count)
		qsort(recording->launches, recording->launch_count, sizeof *recording->launches,
		      compare_starts);
	autofree size_t *rows_by_kernel = find_rows(profile);
	add_times(profile, rows_by_kernel);
	weigh(profile);
	label_rows(profile, rows_by_kernel);
	if (profile->row_count)
		qsort(profile->rows, profile->row_count, sizeof *profile->rows, compare_rows);
	while (profile->row_count && !profile->rows[profile->row_count - 1].launches)
		row_free(&profile->rows[--profile->row_count]);
	return NULL;
}

void profile_explain(const struct profile *profile, struct words *warnings)
{
	size_t untimed = 0, namesakes = 0;
	for (size_t i = 0; i < profile->row_count; i++) {
		untimed += !profile->rows[i].times.count;
		namesakes += profile->rows[i].has_namesake;
	}
	recorder_explain(&profile->recorder, warnings);
	if (untimed)
		words_add(warnings,
			  "%zu of the kernels have no time, and are missing from the shares: %s",
			  untimed,
			  profile->recording.report.untimed
				  ? "the program has a graph that cannot be rebuilt; cudaliv time "
				    "measures its kernels one by one"
				  : "only the window's first launches are timed; a longer window "
				    "times more");
	if (namesakes)
		words_add(warnings,
			  "%zu kernels have the name and the shape of another, with which they "
			  "share their times; cudaliv time tells them apart",
			  namesakes);
}

void profile_free(struct profile *profile)
{
	recorder_stop(&profile->recorder);
	for (size_t i = 0; i < profile->row_count; i++)
		row_free(&profile->rows[i]);
	free(profile->rows);
	words_free(&profile->labels);
	recording_free(&profile->recording);
}
