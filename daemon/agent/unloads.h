/*
 * Learning of unloaded modules. Their code may be unmapped, where the agent's kernel would fault,
 * or lie there unchanged, where a write would seem to succeed. No documented call tells, so the
 * agent stands in front of each function that can end a module or a context.
 */
#pragma once

#include "driver/channel.h"

/* From now on they are counted in this channel. */
struct error *unloads_watch(struct channel *channel);

/* Does nothing unless that channel is the one. */
void unloads_leave(const struct channel *channel);

/* Fails while one is under way. In either case, new ones wait a few seconds for unloads_release().
 */
struct error *unloads_hold(void);
void unloads_release(void);

/* While they are held, in the current context: loads and unloads a module, which must be noticed.
 */
struct error *unloads_prove(void);
