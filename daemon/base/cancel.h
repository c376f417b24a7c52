/* Cancelling a request. Its waits, and the last step before a change, look at the thread's token.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* How often a wait looks at the token. */
enum { CANCEL_POLL_MS = 20 };

struct cancel_token {
	bool (*is_asked)(struct cancel_token *); /* called from any thread of the request */
	atomic_bool seen;			 /* a check has found it so */
};

/* NULL, which is how a thread starts, while nothing may cancel it: so it is during an undo. */
extern _Thread_local struct cancel_token *cancel_token;

bool cancel_requested(void);

/* ERR_CANCELLED once the request is cancelled. */
struct error *cancel_check(void);

/* Gives ERR_CANCELLED for an error that a cancelled wait may have led to. Consumes err. */
struct error *cancel_explain(struct error *err);

/* False if the mutex has not come free in time, or the request was cancelled meanwhile. */
bool cancel_lock(pthread_mutex_t *mutex, double timeout_ms);
