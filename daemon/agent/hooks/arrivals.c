#include "agent/hooks/arrivals.h"

enum { LONGEST_HOLD_MS = 60000, POLL_MS = 1 };

static struct agent_arrivals counters;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *awaited;
static size_t awaited_size;

struct agent_arrivals *arrivals_counters(void)
{
	return &counters;
}

bool arrivals_await(const char *names, size_t size)
{
	static uint64_t lists;
	char *copy = calloc(size + 1, 1);
	if (!copy)
		return false;
	memcpy(copy, names, size);
	pthread_mutex_lock(&lock);
	free(awaited);
	awaited = copy;
	awaited_size = size;
	signals.awaited_list = size ? ++lists : 0;
	pthread_mutex_unlock(&lock);
	return true;
}

static bool is_awaited(const char *name, uint64_t *list)
{
	bool found = false;
	pthread_mutex_lock(&lock);
	*list = signals.awaited_list;
	for (size_t at = 0; !found && at < awaited_size; at += strlen(awaited + at) + 1)
		found = strstr(name, awaited + at);
	pthread_mutex_unlock(&lock);
	return found;
}

void arrival_wait(struct function *function)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	const char *name = "";
	uint64_t list;
	cuda.cuFuncGetName(&name, function->identity.handle);
	if (is_awaited(name, &list)) {
		cuda.cuThreadExchangeStreamCaptureMode(&mode);
		cuda.cuFuncLoad(function->identity.handle);
		cuda.cuThreadExchangeStreamCaptureMode(&mode);
		uint64_t ticket = ++counters.arrived;
		for (double until = now_ms() + LONGEST_HOLD_MS;
		     counters.admitted < ticket && signals.awaited_list && now_ms() < until;)
			sleep_ms(POLL_MS);
	}
	function->admitted = list;
}
