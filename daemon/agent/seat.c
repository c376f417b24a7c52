#include "agent/seat.h"

#include <dlfcn.h>
#include <pthread.h>

#include "gpu/cuda_calls.h"

static pthread_mutex_t moving = PTHREAD_MUTEX_INITIALIZER;
static struct tools_seat place;
static atomic_bool seated;
static void (*tell)(int event);
/* One of these two is how it was taken. */
static uint32_t subscription;
static tools_callback *_Atomic owner;
static uint32_t owner_wants[TOOLS_EVENT_COUNT];

static const struct tools_table *table(void)
{
	const void *found = NULL;
	cuda.cuGetExportTable(&found, &(CUuuid){ TOOLS_TABLE_ID });
	return found;
}

static void on_event(void *context, int domain, int event, const void *details)
{
	unsigned index = (unsigned)(event - TOOLS_UNLOADING);
	bool ours = domain == TOOLS_RESOURCES && index < TOOLS_EVENT_COUNT;
	tools_callback *next = owner;
	if (ours)
		tell(event);
	if (next && (!ours || owner_wants[index]))
		next(context, domain, event, details);
}

static bool is_debuggers(tools_callback *callback)
{
	Dl_info home;
	return dladdr((void *)callback, &home) && strstr(home.dli_fname, "libcudadebugger.so");
}

static bool sit_down(void)
{
	tools_callback *present = *place.callback;
	if (present && !is_debuggers(present))
		return false;
	owner = present;
	for (int i = 0; i < TOOLS_EVENT_COUNT; i++)
		owner_wants[i] = present ? *place.enabled[i] : 0;
	if (present ? !atomic_compare_exchange_strong(place.callback, &present, on_event)
		    : table()->subscribe(&subscription, on_event, NULL))
		return false;
	for (int i = TOOLS_EVENT_COUNT; i--;)
		*place.enabled[i] = owner_wants[i] ? owner_wants[i] : 1;
	return true;
}

void seat_take(const struct tools_seat *seat, void (*listener)(int event))
{
	pthread_mutex_lock(&moving);
	if (!seated) {
		place = *seat;
		tell = listener;
		seated = sit_down();
	}
	pthread_mutex_unlock(&moving);
}

void seat_leave(void)
{
	pthread_mutex_lock(&moving);
	if (atomic_exchange(&seated, false) && *place.callback == on_event) {
		for (int i = 0; i < TOOLS_EVENT_COUNT; i++)
			*place.enabled[i] = owner_wants[i];
		if (owner)
			*place.callback = owner;
		else
			table()->unsubscribe(subscription);
	}
	pthread_mutex_unlock(&moving);
}

bool seat_is_ours(void)
{
	return seated && *place.callback == on_event && *place.enabled[0] && *place.enabled[1];
}
