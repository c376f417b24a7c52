/*
 * Learning of unloaded modules. Their code may be unmapped, where the agent's kernel would fault,
 * or lie there unchanged, where a write would seem to succeed. No documented call tells, so this
 * takes the one place that the driver has for a profiler.
 */
#pragma once

#include "driver/channel.h"

/* From now on they are counted in this channel. */
struct error *unloads_watch(struct channel *channel);

/* Counting needs the seat. Does nothing while no channel is to have the count. */
void unloads_take_seat(const struct tools_seat *seat);

/* Does nothing unless that channel is the one. */
void unloads_leave(const struct channel *channel);

/* In the current context: loads and unloads a module, which must be noticed. */
struct error *unloads_prove(void);

/*
 * Whether there has been none that the daemon does not know of. In either case, others wait until
 * unloads_release(), and may hold the driver's locks meanwhile.
 */
bool unloads_hold(const struct channel *channel);
void unloads_release(void);
