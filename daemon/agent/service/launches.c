#include "agent/service/launches.h"

#include "agent/hooks/arrivals.h"
#include "agent/hooks/gates.h"
#include "agent/hooks/graphs.h"
#include "agent/hooks/launches.h"
#include "cuda/executable.h"

/* libc.so does not export pthread_atfork(), but it does export __register_atfork(). */
int glibc_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
		 void *owner) __asm__("__register_atfork");

static void note_fork(void)
{
	signals.is_forked = true;
}

struct error *launches_check_hooks(void)
{
	if (!library.address)
		return decline("the agent has not installed its hooks on launches");
	const char *missing = launch_hooks_lay();
	if (!missing && graph_layout.inner)
		missing = graph_hooks_lay();
	return missing ? detour_error(missing) : NULL;
}

struct error *launches_prepare(const struct job *job)
{
	if (!library.address) {
		const struct layout *layout = (const void *)job->channel->bytes;
		if (glibc_atfork(NULL, NULL, note_fork, NULL))
			return decline("the program has no memory to spare");
		if (layout->graph.inner && !executables_start())
			graph_layout = layout->graph;
		functions_start(job->request.address, layout, gate_unloads());
	}
	return NULL;
}

struct error *launches_hook(uint64_t *ret)
{
	for (struct function *function = functions_first(); function; function = function->next)
		function_forget_launches(function);
	*ret = (uintptr_t)arrivals_counters();
	return launches_check_hooks();
}

void launches_count(const struct job *job, uint64_t *ret)
{
	struct launch_count *counts = (void *)job->channel->bytes;
	size_t most = CHANNEL_CAPACITY(*counts);
	for (struct function *function = functions_first(); function && *ret < most;
	     function = function->next) {
		uint64_t launches = function_launches(function);
		if (!launches)
			continue;
		pthread_mutex_lock(&function->sample_lock);
		counts[(*ret)++] =
			(struct launch_count){ (uintptr_t)function->identity.handle, launches,
					       function->identity.module_number };
		pthread_mutex_unlock(&function->sample_lock);
	}
}

struct error *launches_await(const struct job *job)
{
	if (job->request.op == CHANNEL_ADMIT) {
		arrivals_counters()->admitted = job->request.length;
		return NULL;
	}
	TRY(launches_check_hooks());
	return arrivals_await((const char *)job->channel->bytes,
			      MIN(job->request.length, sizeof job->channel->bytes))
		       ? NULL
		       : decline("the program has no memory to spare");
}

struct error *launches_find(uint64_t handle, struct function **ret)
{
	TRY(launches_check_hooks());
	*ret = function_find((void *)(uintptr_t)handle, NULL);
	return *ret ? NULL : decline("the driver does not tell the agent that kernel's parameters");
}

struct error *launches_sample(const struct job *job, uint64_t *ret)
{
	struct function *function;
	TRY(launches_find(job->request.address, &function));
	if (job->request.length)
		function->wants_sample = true;
	else if (!function->wants_sample)
		*ret = function_copy_sample(function, (void *)job->channel->bytes);
	return NULL;
}
