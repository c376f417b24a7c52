/* Timing a kernel's launches: by the agent's recordings, or by probes at its entry and its exits.
 */
#pragma once

#include "engine/revert.h"
#include "prober/batch.h"
#include "timer/recorder.h"
#include "timer/statistics.h"

#define UNTIMABLE                                                                                  \
	"may have been mixed up with one that overlapped it, or was shorter than a tick of the "   \
	"clock"

/*
 * The caller initialises `recorder` (see recorder.h), the batch's lock, live and progress, and the
 * members up to `patient`.
 */
struct timer {
	struct recorder recorder;
	struct batch batch; /* of the probes */
	uint32_t launches;  /* how many to time in one sample */
	struct change_options options;
	bool patient;	    /* the timeout counts from the latest launch, not from the start */
	uint32_t needed[2]; /* other patches that must stay in place meanwhile, or 0 */
	struct site site;   /* of the kernel, once the timer has started */
	uint64_t changes;   /* the kernel's change count at that time */
	uint64_t stamps;
	uint32_t turn;	      /* of the stamps' log, from 1 on */
	uint64_t most_blocks; /* in a launch that a recording has timed */
	bool has_tried_events;
	uint64_t wanted, timed, untimable; /* launches, in all samples so far */
};

static inline bool timer_has_probes(const struct timer *timer)
{
	return timer->recorder.source == SOURCE_PROBES;
}

/* Notes that the timer has started on the kernel. Needs the lock. Call timer_stop() afterwards. */
void timer_bind(struct timer *timer, struct function *kernel);

/* Needs the lock. Fails if a needed patch or a probe has gone, or the kernel has changed. */
struct error *timer_check(const struct timer *timer);

/*
 * Tells the timer that the kernel's changes since the last check were the caller's own. Needs the
 * lock.
 */
void timer_accept_changes(struct timer *timer);

/* Adds a sentence for each reason why the samples lack launches, or are less exact. */
void timer_explain(const struct timer *timer, struct words *warnings);

struct error *timer_stop(struct timer *timer);
