/*
 * Learning of modules that come and go. Unloaded code may be unmapped, where the agent's kernel
 * would fault, or lie there unchanged, where a write would seem to succeed. A new module may have a
 * kernel of a known name, which runs in place of the known one. No documented call tells of either,
 * so the agent stands in front of each function that loads a module, or ends one or its context.
 */
#pragma once

#include "wire/channel.h"

/* From now on they are counted in this channel. */
struct error *modules_watch(struct channel *channel);

/* Does nothing unless that channel is the one. */
void modules_leave(const struct channel *channel);

/* Fails while an unload is under way. In either case, new ones wait a few seconds for
 * modules_release().
 */
struct error *modules_hold(void);
void modules_release(void);

/* While unloads are held, in the current context: loads and unloads a module, which must be
 * noticed.
 */
struct error *modules_prove(void);
