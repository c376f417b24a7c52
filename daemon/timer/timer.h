/* Timing a kernel's launches, by probes at its entry and its exits that stay only meanwhile. */
#pragma once

#include "engine/revert.h"
#include "prober/batch.h"
#include "timer/statistics.h"

/* Starts with its batch's lock, live and progress, and with the members up to `abandoned`. */
struct timer {
	struct batch batch;
	uint32_t launches; /* to be timed at one go */
	struct change_options options;
	bool patient;		 /* the timeout counts from the latest launch, not from the start */
	bool (*abandoned)(void); /* whether nobody waits for the result any more */
	uint32_t needed[2];	 /* other patches that must stay in place meanwhile, or 0 */
	uint64_t stamps;
	uint64_t wanted, timed, untimable; /* launches, in all samples so far */
};

/* The three steps of a batch. timer_stop() is owed after an error too. */
struct error *timer_resolve(struct timer *timer, const char *kernel);
struct error *timer_build(struct timer *timer);
struct error *timer_install(struct timer *timer);

/* All three, and again if the kernel changes meanwhile. */
struct error *timer_start(struct timer *timer, const char *kernel);

/* Needs the lock. Fails if a needed patch or a probe has gone, or the kernel has changed. */
struct error *timer_check(const struct timer *timer);

/* Needs the lock. The changes to the kernel since the last check were the caller's own. */
void timer_accept_changes(const struct timer *timer);

/* Microseconds, of as many launches as come in time. The lock is released while they do, and held
 * afterwards. `release` lets go of the debugger too. */
struct error *timer_sample(struct timer *timer, bool release, struct sample *ret);

/* Adds a sentence for each reason why the samples lack launches. */
void timer_explain(const struct timer *timer, struct words *warnings);

/* Reverts those of the caller's temporary patches that no other request has. Takes the lock. */
struct error *timer_revert(const struct timer *timer, const struct id_list *ids);

struct error *timer_stop(struct timer *timer);
