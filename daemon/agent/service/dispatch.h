/* Hands each request to the part of the agent that carries it out. */
#pragma once

#include "wire/channel.h"

/*
 * Serves a request and fills in the channel's reply. Returns true if unloads stay blocked, until
 * dispatch_stop_holding().
 */
bool dispatch_serve(struct channel *channel);

void dispatch_stop_holding(void);

/*
 * Ends the state that lasts only as long as the channel's daemon: its paused rules, its recording,
 * its capture, and the wait for kernel names.
 */
void dispatch_dismiss(const struct channel *channel);
