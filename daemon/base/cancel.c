#include "base/cancel.h"

#include <time.h>

_Thread_local struct cancel_token *cancel_token;

bool cancel_requested(void)
{
	if (cancel_token && !cancel_token->seen && cancel_token->is_asked(cancel_token))
		cancel_token->seen = true;
	return cancel_token && cancel_token->seen;
}

struct error *cancel_check(void)
{
	return cancel_requested()
		       ? error_new(ERR_CANCELLED, "the command was cancelled, by its client or by "
						  "the daemon's end, and has changed nothing")
		       : NULL;
}

struct error *cancel_explain(struct error *err)
{
	if (!err || !cancel_token || !cancel_token->seen ||
	    error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		return err;
	return error_first(cancel_check(), err);
}

bool cancel_lock(pthread_mutex_t *mutex, double timeout_ms)
{
	enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000 };
	double deadline = now_ms() + timeout_ms;
	do {
		struct timespec until;
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += (long)CANCEL_POLL_MS * NS_PER_MS;
		until.tv_sec += until.tv_nsec / NS_PER_S;
		until.tv_nsec %= NS_PER_S;
		if (pthread_mutex_timedlock(mutex, &until) == 0)
			return true;
	} while (now_ms() < deadline && !cancel_requested());
	return false;
}
