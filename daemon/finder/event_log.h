/*
 * The GPU memory in which the watch for NaNs logs its events. Each event takes a sequence number,
 * its ticket, which selects its slot. The first bad store sets a limit on tickets, so that the
 * events around that store are not overwritten.
 *
 * The entries of all kernels increment one launch count. Any other site logs one event for each
 * count that it sees, and keeps the last count in its cell. A kernel's stores share its entry's
 * cell.
 */
#pragma once

#include "backend/look.h"
#include "engine/program.h"

enum { EVENT_LOG_SITES = 1 << 16, EVENT_LOG_EVENTS = 1 << 15, EVENT_VALUES = 10 };
enum { EVENTS_AFTER = EVENT_LOG_EVENTS / 4 * 3 };
#define NO_LIMIT UINT32_MAX
/* The launch count starts at 1, so that it differs from an empty cell. */
#define FIRST_HEAD ((struct event_log_head){ .launches = 1, .limit = NO_LIMIT })

struct event {
	uint32_t ticket, site, launch;
	uint32_t block_x, block_yz, thread; /* packed as in a probe's ring */
	uint32_t values[EVENT_VALUES];	    /* the site's operands, word by word */
};

struct event_log {
	struct event_log_head {
		uint32_t tickets, launches, rest_of_line[30];
		uint32_t limit, rest_of_next[31];
	} head;
	uint32_t cells[EVENT_LOG_SITES];
	struct event events[EVENT_LOG_EVENTS];
};

/* The caller sets the members up to `address`. */
struct event_log_reader {
	struct live *live;
	struct program *program;
	struct arena arena; /* the arena that holds the log */
	uint64_t address;
	uint32_t first; /* the next ticket when the log was last reopened */
};

struct events {
	struct event *items; /* in order */
	size_t count;
};

void events_free(struct events *events);

/* Call these within a command. event_log_check() fails once a GPU reset has freed the log. */
struct error *event_log_check(const struct event_log_reader *reader);
struct error *event_log_peek(struct event_log_reader *reader, bool *has_bad_store, bool *is_full);
struct error *event_log_read(const struct event_log_reader *reader, struct events *ret);

/* Lifts the limit on tickets. Later reads start at the current ticket. */
struct error *event_log_reopen(struct event_log_reader *reader);
