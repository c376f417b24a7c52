/* probe.trace. It locks the target only while it reads, so that other commands can run. */
#include <math.h>

#include "base/cancel.h"
#include "methods/handlers.h"
#include "methods/outlet.h"
#include "prober/ring.h"

enum { PAUSE_MS = 10 };

struct trace {
	struct id_list chosen; /* empty for all */
	pid_t pid;
	uint64_t start_time;
	struct tap *taps;
	size_t tap_count;
	uint64_t records, dropped, limit;
	bool pending;
	/*
	 * Records are held back for one poll, so that earlier records can be read and sent first.
	 */
	struct waiting {
		uint64_t time_ns, number;
		json_t *record;
	} * waiting;
	size_t waiting_count;
};

static void trace_free(struct trace *trace)
{
	for (size_t i = 0; i < trace->tap_count; i++)
		tap_free(&trace->taps[i]);
	free(trace->taps);
	free(trace->chosen.ids);
	free(trace->waiting);
}

static bool makes_records(const struct patch *patch)
{
	const struct binding *binding = patch ? patch_binding(patch) : NULL;
	return binding && binding->counters && binding->ring.end > binding->ring.start;
}

static bool has_tap(const struct trace *trace, uint32_t id)
{
	for (size_t i = 0; i < trace->tap_count; i++)
		if (trace->taps[i].patch == id)
			return true;
	return false;
}

static struct error *open_taps(struct trace *trace, const struct patch_list *patches)
{
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		if (makes_records(patch) &&
		    id_list_has(trace->chosen.count ? &trace->chosen : NULL, patch->id) &&
		    !has_tap(trace, patch->id))
			TRY(tap_open(patches, patch, APPEND(trace->taps, trace->tap_count)));
	return NULL;
}

static void notify(const char *method, json_t *params)
{
	dispatch_outlet->send(dispatch_outlet, jsonrpc_notification(method, params));
}

static json_t *json_record(const struct tap *tap, const struct record *record)
{
	json_t *values = json_array();
	for (const struct datum *datum = record->values; datum < record->values + record->count;
	     datum++)
		json_array_append_new(
			values,
			json_pack("{so? ss so?}", "name",
				  datum->name ? json_printable(datum->name) : NULL, "type",
				  datum->type->name, "value",
				  datum->absent ? NULL : json_value(datum->type, &datum->bits)));
	return json_pack("{si so so? so so so sI}", "patch", tap->patch, "kernel",
			 json_printable(tap->kernel), "time_ns",
			 tap->has_time ? json_integer((json_int_t)record->time_ns) : NULL, "block",
			 json_index(record->block), "thread", json_index(record->thread), "values",
			 values, "omitted", (json_int_t)record->omitted);
}

static int compare_waiting(const void *one, const void *other)
{
	const struct waiting *a = one, *b = other;
	return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
					: (a->number > b->number) - (a->number < b->number);
}

static void send_until(struct trace *trace, uint64_t time_ns)
{
	size_t sent = 0;
	if (!trace->waiting_count)
		return;
	qsort(trace->waiting, trace->waiting_count, sizeof *trace->waiting, compare_waiting);
	for (; sent < trace->waiting_count && trace->waiting[sent].time_ns <= time_ns; sent++)
		notify("probe.record", trace->waiting[sent].record);
	trace->waiting_count -= sent;
	memmove(trace->waiting, trace->waiting + sent,
		trace->waiting_count * sizeof *trace->waiting);
}

static struct error *take_records(struct trace *trace, struct live *live, struct tap *tap,
				  uint64_t most)
{
	struct harvest harvest = { 0 };
	struct error *err = tap_read(live, tap, MIN(most, trace->limit - trace->records), &harvest);
	autofree struct record *records = harvest.records;
	TRY(err);
	for (size_t i = 0; i < harvest.count; i++)
		*APPEND(trace->waiting, trace->waiting_count) =
			(struct waiting){ records[i].time_ns, trace->records + i,
					  json_record(tap, &records[i]) };
	if (harvest.dropped)
		notify("probe.dropped", json_pack("{si sI}", "patch", tap->patch, "dropped",
						  (json_int_t)harvest.dropped));
	trace->records += harvest.count;
	trace->dropped += harvest.dropped;
	trace->pending |= harvest.pending;
	return NULL;
}

static bool is_used_again(const struct patch_list *patches, const struct tap *tap)
{
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (size_t i = 0; patch->id > tap->patch && i < patch->binding_count; i++)
			if (patch->bindings[i].ring.start < tap->ring.end &&
			    tap->ring.start < patch->bindings[i].ring.end)
				return true;
	return false;
}

/* Divides the rest of the record limit among the taps, so that the earliest records are read. */
static struct error *share_out(struct trace *trace, struct live *live, uint64_t *shares)
{
	uint64_t left = trace->limit - trace->records;
	bool is_contested = trace->tap_count > 1 && left < trace->tap_count * RING_SLOTS;
	autofree struct waiting *all = NULL;
	size_t count = 0;
	for (size_t i = 0; i < trace->tap_count; i++) {
		struct harvest harvest = { 0 };
		shares[i] = is_contested ? 0 : left;
		struct error *err =
			is_contested ? tap_peek(live, &trace->taps[i], left, &harvest) : NULL;
		for (size_t n = 0; n < harvest.count; n++)
			*APPEND(all, count) = (struct waiting){ harvest.records[n].time_ns, i };
		free(harvest.records);
		TRY(err);
	}
	if (count)
		qsort(all, count, sizeof *all, compare_waiting);
	for (size_t i = 0; i < MIN(count, left); i++)
		shares[all[i].number]++;
	return NULL;
}

/* The ring of a probe that has been reverted is read one last time. */
static struct error *read_taps(struct trace *trace, struct target *target)
{
	const struct patch_list *patches = &target->program.patches;
	trace->pending = false;
	TRY(open_taps(trace, patches));
	autofree uint64_t *shares = xcalloc(trace->tap_count, sizeof *shares);
	TRY(share_out(trace, target->live, shares));
	for (size_t i = trace->tap_count; i--;) {
		struct tap *tap = &trace->taps[i];
		if (!is_used_again(patches, tap))
			TRY(take_records(trace, target->live, tap, shares[i]));
		if (makes_records(patch_list_find(patches, tap->patch)))
			continue;
		tap_free(tap);
		*tap = trace->taps[--trace->tap_count];
	}
	return NULL;
}

static struct error *check_chosen(struct trace *trace, const struct patch_list *patches)
{
	static const char advice[] = "add one with --print or --call (cudaliv probes shows counts)";
	TRY(id_list_check(&trace->chosen, patches));
	for (size_t i = 0; i < trace->chosen.count; i++)
		if (!makes_records(patch_list_find(patches, trace->chosen.ids[i])))
			return error_new(ERR_NO_PATCH,
					 "patch %u is no probe that makes records; %s",
					 trace->chosen.ids[i], advice);
	TRY(open_taps(trace, patches));
	return trace->tap_count ? NULL
				: error_new(ERR_NO_PATCH, "no probe makes records; %s", advice);
}

/* Polls the probes once. Sets *end to the reason if the trace is over. */
static struct error *take_turn(struct trace *trace, const char **end)
{
	CLEANUP(targets_unlock) struct target *target = NULL;
	enum outlet_state state = dispatch_outlet->state(dispatch_outlet);
	*end = state == OUTLET_CLOSED ? "daemon_stopped" : NULL;
	if (!*end)
		TRY(cancel_check());
	if (state != OUTLET_OPEN)
		return NULL;
	struct error *err = targets_lock(trace->pid, &target);
	if (!err && target->start_time == trace->start_time)
		err = read_taps(trace, target);
	if (err ? err->code == ERR_NOT_ATTACHED || err->code == ERR_EXITED
		: target->start_time != trace->start_time) {
		free(TAKE(err));
		*end = "target_gone";
	} else if (trace->records == trace->limit || !trace->tap_count) {
		*end = trace->tap_count ? "limit" : "reverted";
	}
	return err;
}

static struct error *follow(struct trace *trace, double deadline, const char **end)
{
	for (bool late = false;; sleep_ms(PAUSE_MS)) {
		uint64_t latest =
			trace->waiting_count ? trace->waiting[trace->waiting_count - 1].time_ns : 0;
		struct error *err = take_turn(trace, end);
		/* One more poll collects the records that were still being written. */
		if (!*end && now_ms() >= deadline && (late || !trace->pending))
			*end = "duration";
		send_until(trace, err || *end ? UINT64_MAX : latest);
		if (err || *end)
			return err;
		late = now_ms() >= deadline;
	}
}

struct error *handle_trace(struct call *call)
{
	CLEANUP(trace_free)
	struct trace trace = { param_ids(call),
			       .limit = (uint64_t)param_int(call, "limit", INT64_MAX) };
	int64_t duration_ms = param_int(call, "duration_ms", -1);
	const char *end;
	TRY(call_lock_live(call));
	TRY(check_chosen(&trace, &call->target->program.patches));
	trace.pid = call->target->pid;
	trace.start_time = call->target->start_time;
	const char *route = call_route(call);
	targets_unlock(&call->target);
	TRY(follow(&trace, duration_ms < 0 ? INFINITY : now_ms() + (double)duration_ms, &end));
	call->result =
		json_pack("{sI sI ss ss s[]}", "records", (json_int_t)trace.records, "dropped",
			  (json_int_t)trace.dropped, "end", end, "route", route, "warnings");
	return NULL;
}
