/* Passes checked requests to their handlers. */
#pragma once

#include "methods/outlet.h"
#include "proto/jsonrpc.h"

/* May block for as long as the call takes, so it never runs on the event loop. */
method_handler dispatch;

/*
 * Whether exiting now would do harm: a running call would leave temporary patches behind, or has
 * locked a file whose unsaved patches cannot be written out meanwhile.
 */
bool dispatch_must_finish(void);
