#include "agent/hooks/laps.h"

enum { MOST_ORIGINS = 64, NS_PER_MS = 1000000 };
#define POLL_MS 0.05

/* Times in a context are measured from one reference event in that context, its origin. */
static struct origin {
	struct identity identity;
	CUevent event;
	double host_ms;
	_Atomic uint64_t alive_at; /* 1 + the unload count when the context was last seen alive */
} origins[MOST_ORIGINS];
static uint32_t origin_count;
static struct laps loose; /* the laps outside graphs */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_alive(struct origin *origin)
{
	uint64_t mark = signals.unloads->ended + 1;
	if (origin->alive_at != mark && context_is_alive(&origin->identity))
		origin->alive_at = mark;
	return origin->alive_at == mark;
}

/*
 * Finds or creates a context's origin. That context must be current, and the stream not capturing.
 */
static bool find_origin(const struct identity *identity, CUstream stream, uint32_t *ret)
{
	CUevent event;
	pthread_mutex_lock(&lock);
	for (*ret = 0; *ret < origin_count; ++*ret)
		if (origins[*ret].identity.context_id == identity->context_id)
			break;
	if (*ret == origin_count && *ret < MOST_ORIGINS &&
	    !cuda.cuEventCreate(&event, CU_EVENT_DEFAULT)) {
		cuda.cuEventRecord(event, stream);
		origins[origin_count++] = (struct origin){ *identity, event, now_ms() };
	}
	bool is_found = *ret < origin_count;
	pthread_mutex_unlock(&lock);
	return is_found;
}

static void lap_free(const struct lap *lap)
{
	for (size_t i = 0; i < ARRAY_SIZE(lap->events); i++)
		if (lap->events[i] && is_alive(&origins[lap->origin]))
			cuda.cuEventDestroy_v2(lap->events[i]);
}

bool lap_make(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	      struct lap *ret)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	CUcontext context = function->identity.context;
	uint32_t block[] = { config->blockDimX, config->blockDimY, config->blockDimZ };
	bool is_by_events = recording_source() == SOURCE_EVENTS;
	if (is_by_events && !recording_wants(function))
		return false;
	*ret = (struct lap){ {
		.kernel = recording_kernel(function, kernel, block, config->sharedMemBytes),
		.stream = (uint32_t)(uintptr_t)config->hStream,
		.grid = { config->gridDimX, config->gridDimY, config->gridDimZ },
	} };
	if (!is_by_events || cuda.cuCtxPushCurrent_v2(context))
		return false;
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	bool is_made = find_origin(&function->identity, config->hStream, &ret->origin) &&
		       !cuda.cuEventCreate(&ret->events[0], CU_EVENT_DEFAULT) &&
		       !cuda.cuEventCreate(&ret->events[1], CU_EVENT_DEFAULT);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	cuda.cuCtxPopCurrent_v2(&context);
	if (!is_made)
		lap_free(ret);
	return is_made;
}

bool laps_add(struct laps *laps, const struct lap *lap)
{
	if (!(laps->count & (laps->count - 1))) {
		struct lap *more = realloc(laps->items, sizeof *more * (2 * laps->count + 1));
		if (!more) {
			lap_free(lap);
			return false;
		}
		laps->items = more;
	}
	laps->items[laps->count++] = *lap;
	return true;
}

static void lap_read(const struct lap *lap, double until_ms)
{
	struct origin *origin = &origins[lap->origin];
	struct recorded_launch launch = lap->launch;
	float start, duration;
	if (!is_alive(origin))
		return;
	while (cuda.cuEventQuery(lap->events[1]) == CUDA_ERROR_NOT_READY && now_ms() < until_ms)
		sleep_ms(POLL_MS);
	if (cuda.cuEventElapsedTime_v2(&duration, lap->events[0], lap->events[1]) ||
	    cuda.cuEventElapsedTime_v2(&start, origin->event, lap->events[0]))
		return;
	launch.start = (uint64_t)((origin->host_ms + start) * NS_PER_MS);
	launch.end = launch.start + (uint64_t)((double)duration * NS_PER_MS);
	recording_add(&launch);
}

void laps_read(const struct laps *laps, double until_ms)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	for (size_t i = 0; i < laps->count; i++)
		lap_read(&laps->items[i], until_ms);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
}

void laps_free(struct laps *laps)
{
	for (size_t i = 0; i < laps->count; i++)
		lap_free(&laps->items[i]);
	free(laps->items);
	*laps = (struct laps){ 0 };
}

bool lap_begin(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	       struct lap *ret)
{
	if (!recording_source())
		return false;
	bool is_due =
		!recording_wants(function) || recording.seen++ < recording.order.most_launches;
	if ((!is_due && recording_source() == SOURCE_EVENTS) ||
	    !lap_make(function, kernel, config, ret))
		return false;
	cuda.cuEventRecord(ret->events[0], config->hStream);
	return true;
}

void lap_end(struct lap *lap, CUstream stream, bool is_launched)
{
	if (!is_launched || cuda.cuEventRecord(lap->events[1], stream)) {
		lap_free(lap);
		return;
	}
	pthread_mutex_lock(&lock);
	laps_add(&loose, lap);
	pthread_mutex_unlock(&lock);
}

void laps_finish(double until_ms)
{
	laps_read(&loose, until_ms);
	laps_free(&loose);
	for (; origin_count; origin_count--)
		if (is_alive(&origins[origin_count - 1]))
			cuda.cuEventDestroy_v2(origins[origin_count - 1].event);
}
