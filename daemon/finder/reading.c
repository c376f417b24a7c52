#include "finder/reading.h"

static const struct site_of_watch *site_of_event(const struct watch *watch,
						 const struct event *event)
{
	return event->site < watch->site_count && watch->sites[event->site].kernel
		       ? &watch->sites[event->site]
		       : NULL;
}

/* An event, with a key that identifies its launch. */
struct keyed {
	uint64_t key;
	const struct event *event;
};

static int compare_keyed(const void *one, const void *other)
{
	const struct keyed *a = one, *b = other;
	return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
				: (a->event > b->event) - (a->event < b->event);
}

void reading_free(struct reading *reading)
{
	events_free(&reading->events);
	free(reading->keyed);
	free(reading->suspects);
}

static uint64_t key_of(const struct watched *kernel, uint32_t launch)
{
	return (uint64_t)kernel->entry << 32 | launch;
}

/* Returns the first event of the launch with that key, or the position where it would be. */
static const struct keyed *events_of(const struct reading *reading, uint64_t key)
{
	size_t low = 0;
	for (size_t high = reading->keyed_count, middle; low < high;)
		if (reading->keyed[middle = (low + high) / 2].key < key)
			low = middle + 1;
		else
			high = middle;
	return reading->keyed + low;
}

#define FOR_EVENTS_OF(each, reading, wanted)                                                       \
	for (const struct keyed *(each) = events_of(reading, wanted);                              \
	     (each) < (reading)->keyed + (reading)->keyed_count && (each)->key == (wanted);        \
	     (each)++)

void reading_judge(const struct reading *reading, const struct watch *watch,
		   struct suspect *suspect)
{
	const struct dataflow *flow = &suspect->kernel->flow;
	autofree struct witness *lines = xcalloc(flow->listing->count, sizeof *lines);
	uint64_t key = key_of(suspect->kernel, suspect->store.launch);
	for (const struct site_of_watch *site = watch->sites;
	     site < watch->sites + watch->site_count; site++)
		if (site->kernel == suspect->kernel && site->nan_probe.kind == NAN_PROBE_RESULT)
			lines[site->nan_probe.line].nan_probe = &site->nan_probe;
	FOR_EVENTS_OF (each, reading, key) {
		const struct nan_probe *nan_probe = &watch->sites[each->event->site].nan_probe;
		if (nan_probe->kind == NAN_PROBE_RESULT && !lines[nan_probe->line].event)
			lines[nan_probe->line].event = each->event;
	}
	struct verdict verdict = cause_find(
		flow, lines,
		(struct witness){ &watch->sites[suspect->store.site].nan_probe, &suspect->store },
		watch->with_inf);
	suspect->cause = verdict.cause;
	suspect->line = verdict.line;
	suspect->witness = *verdict.witness.event;
}

static void add_keys(const struct watch *watch, struct reading *reading, bool of_entries)
{
	const struct events *events = &reading->events;
	for (const struct event *event = events->items; event < events->items + events->count;
	     event++) {
		const struct site_of_watch *site = site_of_event(watch, event);
		if (site && (site->nan_probe.kind == NAN_PROBE_ENTRY) == of_entries)
			*APPEND(reading->keyed, reading->keyed_count) =
				(struct keyed){ key_of(site->kernel, event->launch), event };
	}
	if (reading->keyed_count)
		qsort(reading->keyed, reading->keyed_count, sizeof *reading->keyed, compare_keyed);
}

/*
 * Returns the number of the kernel's launch in which a thread read the launch count `seen`. Other
 * streams raise the count meanwhile, and a block can overtake the first block, which counts the
 * launch.
 */
static uint32_t launch_of(const struct reading *entries, const struct watched *kernel,
			  uint32_t seen)
{
	uint64_t key = key_of(kernel, seen);
	const struct keyed *next = events_of(entries, key + 1);
	uint64_t latest = next > entries->keyed ? next[-1].key : 0;
	if (latest != key && next < entries->keyed + entries->keyed_count && next->key == key + 1)
		return seen + 1;
	return latest >= key_of(kernel, 0) ? (uint32_t)latest : seen;
}

static void sort_by_launch(const struct watch *watch, struct reading *reading)
{
	const struct events *events = &reading->events;
	add_keys(watch, reading, true);
	if (!reading->keyed_count)
		return;
	for (struct event *event = events->items; event < events->items + events->count; event++)
		if (site_of_event(watch, event))
			event->launch = launch_of(reading, site_of_event(watch, event)->kernel,
						  event->launch);
	add_keys(watch, reading, false);
}

static const struct event *first_of(const struct watch *watch, const struct reading *reading,
				    uint64_t key, enum nan_probe_kind kind)
{
	FOR_EVENTS_OF (each, reading, key) {
		if (watch->sites[each->event->site].nan_probe.kind == kind)
			return each->event;
	}
	return NULL;
}

static void list_launches_before(const struct watch *watch, const struct events *events,
				 const struct event *entry, struct suspect *suspect)
{
	for (size_t count = 0; count < LAUNCHES_BEFORE && entry > events->items;) {
		const struct site_of_watch *site = site_of_event(watch, --entry);
		if (site && site->nan_probe.kind == NAN_PROBE_ENTRY)
			suspect->before[count++] = site->kernel;
	}
}

/* Suspects are listed in the order of their stores, since launches can overlap. */
void reading_find_suspects(struct reading *reading, const struct watch *watch)
{
	const struct events *events = &reading->events;
	size_t begun = 0; /* launches since the last bad store */
	sort_by_launch(watch, reading);
	for (const struct event *event = events->items; event < events->items + events->count;
	     event++) {
		const struct site_of_watch *site = site_of_event(watch, event);
		begun += site && site->nan_probe.kind == NAN_PROBE_ENTRY;
		if (!site || site->nan_probe.kind != NAN_PROBE_STORE)
			continue;
		uint64_t key = key_of(site->kernel, event->launch);
		const struct event *entry = first_of(watch, reading, key, NAN_PROBE_ENTRY);
		if (entry && event == first_of(watch, reading, key, NAN_PROBE_STORE)) {
			struct suspect *suspect = APPEND(reading->suspects, reading->suspect_count);
			*suspect = (struct suspect){ site->kernel, *event,
						     .clean = begun - (begun && entry < event) };
			list_launches_before(watch, events, entry, suspect);
		}
		begun = 0;
	}
}
