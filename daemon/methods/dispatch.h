/* Where checked requests become calls of the patch engine. */
#pragma once

#include "methods/outlet.h"
#include "proto/jsonrpc.h"

/* May block for as long as the call takes, so it never runs on the event loop. */
method_handler dispatch;

/*
 * Whether the daemon's end would do harm now: a running call would leave temporary patches behind,
 * or has a file whose unsaved patches cannot be written out meanwhile.
 */
bool dispatch_must_finish(void);
