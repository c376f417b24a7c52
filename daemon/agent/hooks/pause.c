#include "agent/hooks/pause.h"

#include "agent/hooks/detour.h"
#include "agent/hooks/functions.h"

/* clang-format off */
#define COPY(X, name, version) \
	X(name##version) X(name##version##_ptds) X(name##Async##version) X(name##Async##version##_ptsz)
#define HOOKS(X) \
	COPY(X, cuMemcpy, ) COPY(X, cuMemcpyDtoH, _v2) COPY(X, cuMemcpyHtoD, _v2) \
	COPY(X, cuMemcpy2D, _v2) COPY(X, cuMemcpy3D, _v2)
/* clang-format on */

enum { GRACE_MS = 2, PAUSE_MS = 1000, POLL_MS = 1 };

enum hook {
#define X(name) HOOK_##name,
	HOOKS(X)
#undef X
		HOOK_COUNT
};

static int pass_after_pause(size_t index, const struct arguments *arguments);

#define X(name) DETOUR_HOOK(hook_##name, pass_after_pause, HOOK_##name)
HOOKS(X)
#undef X

static struct detour hooks[] = {
#define X(name) { #name, hook_##name },
	HOOKS(X)
#undef X
};

static _Atomic double begins_at; /* for the first of the pauses that overlap */

static bool is_paused(void)
{
	double since = signals.pauses ? now_ms() - begins_at : -1;
	return since >= 0 && since < PAUSE_MS;
}

void pause_wait(void)
{
	while (is_paused())
		sleep_ms(POLL_MS);
}

static int pass_after_pause(size_t index, const struct arguments *arguments)
{
	pause_wait();
	return detour_pass_on(&hooks[index], arguments);
}

void pause_schedule_from_hook(void)
{
	if (!signals.pauses++)
		begins_at = now_ms() + GRACE_MS;
}

/* A hook that cannot be installed is ignored: it only makes the pause less likely to work. */
void pause_schedule(void)
{
	for (size_t i = 0; i < HOOK_COUNT; i++)
		detour_lay(&hooks[i]);
	pause_schedule_from_hook();
}

void pause_cancel(void)
{
	signals.pauses--;
}
