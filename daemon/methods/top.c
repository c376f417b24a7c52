/* kernel.top and group.top. */
#include <stdio.h>
#include <unistd.h>

#include "backend/arrivals.h"
#include "backend/processes.h"
#include "base/cancel.h"
#include "base/file.h"
#include "methods/handlers.h"
#include "timer/profile.h"

enum { WINDOW_MS = 2000, NS_PER_US = 1000 };

#define TIMELINE_START "{\"traceEvents\":["

static json_t *json_shape_of(const uint32_t *size)
{
	return json_index((struct triple){ size[0], size[1], size[2] });
}

static json_t *json_row(const struct profile *profile, struct profile_row *row, double busy_us)
{
	const struct recorded_kernel *shape = row->shape;
	json_t *item = json_pack("{so so so? si sI sf sI so?}", "name", json_printable(row->name),
				 "short", json_printable(row->label), "address",
				 row->address ? json_address(row->address) : NULL, "device",
				 row->device, "launches", (json_int_t)row->launches, "per_second",
				 (double)row->launches * 1000 / profile->window_ms, "timed",
				 (json_int_t)row->times.count, "patch",
				 row->patch ? json_integer(row->patch) : NULL);
	json_object_update_new(
		item,
		!shape ? json_pack("{sn sn sn sn sn sn sn sn sn}", "share", "mean_us", "median_us",
				   "p99_us", "grid_size", "block_size", "registers", "shared",
				   "occupancy")
		       : json_pack("{sf sf sf sf so so si si so?}", "share",
				   busy_us > 0 ? row->busy_us / busy_us : 0, "mean_us",
				   sample_mean(&row->times), "median_us",
				   sample_quantile(&row->times, 0.5), "p99_us",
				   sample_quantile(&row->times, 0.99), "grid_size",
				   json_shape_of(row->grid), "block_size",
				   json_shape_of(shape->block), "registers", shape->registers,
				   "shared", shape->static_shared + shape->dynamic_shared,
				   "occupancy",
				   shape->most_threads ? json_real((double)shape->resident_threads /
								   shape->most_threads)
						       : NULL));
	return item;
}

static json_t *json_profile(const struct profile *profile, pid_t pid)
{
	CLEANUP(words_free) struct words warnings = { 0 };
	json_t *rows = json_array();
	double busy_us = 0;
	for (size_t i = 0; i < profile->row_count; i++)
		busy_us += profile->rows[i].busy_us;
	for (size_t i = 0; i < profile->row_count; i++)
		json_array_append_new(rows, json_row(profile, &profile->rows[i], busy_us));
	json_t *result =
		json_pack("{si sf ss so? so}", "pid", pid, "window_ms", profile->window_ms,
			  "source", time_source_names[profile->recorder.source], "idle",
			  profile->idle < 0 ? NULL : json_real(profile->idle), "kernels", rows);
	profile_explain(profile, &warnings);
	set_warnings(result, &warnings);
	return result;
}

/* Writes events in Chrome's trace format, each after a comma. A stream appears as a thread. */
static void write_events(const struct profile *profile, pid_t pid, FILE *file)
{
	const struct recording *recording = &profile->recording;
	for (const struct recorded_launch *launch = recording->launches;
	     launch < recording->launches + recording->launch_count; launch++) {
		const struct timed_kernel *kernel = &recording->kernels[launch->kernel];
		if (!*profile->labels.items[launch->kernel])
			continue;
		autojson json_t *event = json_pack(
			"{so ss ss si si sf sf s{so si so so}}", "name",
			json_printable(profile->labels.items[launch->kernel]), "cat", "kernel",
			"ph", "X", "pid", pid, "tid", launch->stream % INT32_MAX, "ts",
			(double)(launch->start - recording->launches->start) / NS_PER_US, "dur",
			launch_us(launch), "args", "address", json_address(kernel->address),
			"device", kernel->facts.device, "grid", json_shape_of(launch->grid),
			"block", json_shape_of(kernel->facts.block));
		fputs(",\n", file);
		json_dumpf(event, file, JSON_COMPACT | JSON_REAL_PRECISION(12));
	}
}

static struct error *check_timeline(const struct call *call)
{
	const char *path = param_string(call, "trace");
	uint8_t start[sizeof TIMELINE_START - 1];
	struct bytes found = { start, sizeof start };
	if (!path)
		return NULL;
	TRY(check_absolute(path));
	if (!access(path, F_OK))
		TRY(file_read_start(path, &found));
	else
		found.size = 0;
	return found.size && (found.size < sizeof start ||
			      memcmp(start, TIMELINE_START, sizeof start) != 0)
		       ? error_new(ERR_FILE,
				   "%s is no timeline of cudalive's, and is left as it is; give "
				   "another name, or remove it",
				   path)
		       : NULL;
}

static struct error *save_timeline(const struct call *call, const struct words *events)
{
	autofree char *text = NULL;
	if (!param_string(call, "trace"))
		return NULL;
	append_text(&text, TIMELINE_START "{\"ph\":\"M\",\"name\":\"cudalive\",\"pid\":0}");
	for (size_t i = 0; i < events->count; i++)
		append_text(&text, "%s", events->items[i]);
	append_text(&text, "\n]}\n");
	return file_replace(param_string(call, "trace"), text, strlen(text));
}

struct error *handle_top(struct call *call)
{
	CLEANUP(words_free) struct words own = { 0 };
	autofree char *events = NULL;
	size_t size;
	TRY(check_timeline(call));
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	CLEANUP(profile_free)
	struct profile profile = { call_recorder(call),
				   (uint32_t)param_int(call, "duration_ms", WINDOW_MS),
				   param_string(call, "trace") };
	if (profile.recorder.source == SOURCE_PROBES || !live_arrivals_at(call->target->live))
		return error_new(ERR_NO_FAST_ROUTE,
				 "top needs the agent's hooks; attach with --route auto, and leave "
				 "--source probes out");
	TRY(profile_take(&profile));
	call->result = json_profile(&profile, call->target->pid);
	if (!profile.times_all)
		return NULL;
	FILE *file = open_memstream(&events, &size);
	write_events(&profile, call->target->pid, file);
	fclose(file);
	words_add(call->timeline ? call->timeline : &own, "%s", events);
	return call->timeline ? NULL : save_timeline(call, &own);
}

struct rank {
	struct call call;
	struct words timeline;
	struct error *error;
	struct cancel_token *token;
	pthread_t thread;
	bool is_started;
};

static void *profile_rank(void *argument)
{
	struct rank *rank = argument;
	cancel_token = rank->token;
	rank->error = rank->call.run(&rank->call, &methods[METHOD_top]);
	return NULL;
}

struct error *handle_group_top(struct call *call)
{
	CLEANUP(words_free) struct words timeline = { 0 };
	autofree pid_t *pids = NULL;
	size_t count = 0;
	TRY(check_timeline(call));
	TRY(processes_match_all(param_string(call, "match"), &pids, &count));
	autofree struct rank *ranks = xcalloc(count, sizeof *ranks);
	json_t *list = json_array();
	call->result = json_pack("{so}", "processes", list);
	for (struct rank *rank = ranks; rank < ranks + count; rank++) {
		rank->call = (struct call){ json_deep_copy(call->params),
					    .timeline = &rank->timeline, .run = call->run };
		rank->token = cancel_token;
		json_object_set_new(rank->call.params, "pid", json_integer(pids[rank - ranks]));
		rank->is_started = !pthread_create(&rank->thread, NULL, profile_rank, rank);
		if (!rank->is_started)
			rank->error =
				error_new(ERR_LIMIT, "the daemon cannot start a thread; try again");
	}
	for (struct rank *rank = ranks; rank < ranks + count; rank++) {
		if (rank->is_started)
			pthread_join(rank->thread, NULL);
		json_array_append_new(
			list, json_pack("{si sO? so?}", "pid", pids[rank - ranks], "result",
					rank->error ? NULL : rank->call.result, "error",
					rank->error ? jsonrpc_error_object(rank->error) : NULL));
		words_add_all(&timeline, &rank->timeline);
		words_free(&rank->timeline);
		json_decref(rank->call.result);
		json_decref(rank->call.params);
		free(rank->error);
	}
	TRY(cancel_check());
	return save_timeline(call, &timeline);
}
