/*
 * Cancelling a request. A request's waits, and the last step before a change, look at the thread's
 * token.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* How often a wait looks at the token. */
enum { CANCEL_POLL_MS = 20 };

struct cancel_token {
	bool (*is_asked)(struct cancel_token *); /* called from any thread of the request */
	atomic_bool seen;			 /* a check has seen the cancellation */
};

/*
 * The token of the thread's request. It is NULL while nothing may cancel the thread: when the
 * thread starts, and during an undo.
 */
extern _Thread_local struct cancel_token *cancel_token;

bool cancel_requested(void);

/* Returns ERR_CANCELLED once the request is cancelled. */
struct error *cancel_check(void);

/* Gives ERR_CANCELLED for an error that a cancelled wait may have led to. Consumes err. */
struct error *cancel_explain(struct error *err);

/* Locks the mutex. Returns false on a timeout, or if the request is cancelled meanwhile. */
bool cancel_lock(pthread_mutex_t *mutex, double timeout_ms);
