/* One reading of the event log: the launches that have stored a bad value, and why. */
#pragma once

#include "finder/watch.h"

enum { LAUNCHES_BEFORE = 8 };

/* A launch that has stored a bad value. */
struct suspect {
	struct watched *kernel;
	struct event store, witness;
	enum cause cause;
	size_t line;				 /* of the cause */
	size_t clean;				 /* launches since the last bad one */
	struct watched *before[LAUNCHES_BEFORE]; /* the latest first; NULL where there are fewer */
};

/* The caller sets `events`, and zeroes the rest. */
struct reading {
	struct events events;
	struct keyed *keyed;
	struct suspect *suspects; /* in order */
	size_t keyed_count, suspect_count;
};

void reading_free(struct reading *reading);
void reading_find_suspects(struct reading *reading, const struct watch *watch);

/* Gives the suspect its cause, line and witness. */
void reading_judge(const struct reading *reading, const struct watch *watch,
		   struct suspect *suspect);
