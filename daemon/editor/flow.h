/* Where a thread can go from each line of a listing. */
#pragma once

#include "editor/listing.h"

/* Whether the next line can run after this one, as it does once a call has returned. */
bool flow_falls_through(const struct line *line);

/* The line that `line` branches to or calls, or NULL. */
const struct line *flow_destination(const struct listing *listing, const struct line *line);

/* Whether the line branches to, or calls, a place in the function that a register holds. */
bool flow_is_indirect(const struct line *line);

/* The index of the first trailing NOP, or listing->count if there is none. */
size_t flow_padding(const struct listing *listing);

/*
 * The index at which the code ends: the branch to itself that compilers put before the padding, or
 * else the start of the padding.
 */
size_t flow_end(const struct listing *listing);

/*
 * `reached` has an entry for each line, and one for running off the last. Sets every entry that a
 * thread can reach from the entries that are already set. An indirect branch may lead to any line
 * of the code.
 */
void flow_spread(const struct listing *listing, bool *reached);

/*
 * Returns the `reached` array of flow_spread(), starting from the first line. The caller frees it.
 */
bool *flow_reach(const struct listing *listing);

/* Whether a thread can get to where the code ends, and so hang or run wild. */
bool flow_overruns(const struct listing *listing);
