/* Hands each request to the part of the agent that carries it out. */
#pragma once

#include "wire/channel.h"

/* Fills in the channel's reply. True if unloads are still held up, until dispatch_stop_holding().
 */
bool dispatch_serve(struct channel *channel);

void dispatch_stop_holding(void);

/* Ends what lasts only as long as that channel's daemon: its pauses, its recording, its capture,
 * and the wait for names. */
void dispatch_dismiss(const struct channel *channel);
