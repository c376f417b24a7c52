#include "backend/hooks.h"

#include "backend/agent_code.h"
#include "backend/agent_data.h"
#include "backend/agent_rules.h"
#include "backend/routes.h"
#include "base/cancel.h"
#include "wire/errors.h"

/* If no launch has come after SOON_MS, the queued work may include a launch that never ends. */
enum { SOON_MS = 100, LEAST_WORK_MS = 200, LONGEST_NAP_MS = 20 };

struct monitor {
	struct live *live;
	const struct code_unit *kernel;
	const struct idler *idler;
	struct launch_sample **sample;
	double start;
};

bool hooks_see_launches(const struct live *live)
{
	return route_suits_agent(live) && live->agent.arrivals_at;
}

static struct error *nap(const struct monitor *monitor)
{
	double duration_ms = MIN((now_ms() - monitor->start) / 4, LONGEST_NAP_MS);
	if (monitor->idler)
		TRY(monitor->idler->wait(monitor->idler->context, duration_ms));
	else
		sleep_ms(duration_ms);
	TRY(cancel_check());
	return monitor->live->has_agent ? NULL : decline("the agent has been stopped");
}

static struct error *poll_sample(const struct monitor *monitor, double until_ms)
{
	for (;;) {
		TRY(agent_fetch_sample(&monitor->live->agent, monitor->kernel, monitor->sample));
		if (*monitor->sample || now_ms() >= monitor->start + until_ms)
			return NULL;
		TRY(nap(monitor));
	}
}

static struct error *count_launches(const struct monitor *monitor, uint64_t *ret)
{
	autofree struct launch_tally *tallies = NULL;
	size_t count = 0;
	TRY(agent_count_launches(&monitor->live->agent, &tallies, &count));
	for (size_t i = 0; i < count; i++)
		if (tallies[i].address == monitor->kernel->address)
			*ret = tallies[i].launches;
	return NULL;
}

static struct error *keep_monitor(const struct monitor *monitor, uint32_t timeout_ms)
{
	struct agent *agent = &monitor->live->agent;
	uint64_t before = 0, since = 0;
	bool has_ended = false;
	TRY(agent_want_sample(agent, monitor->kernel));
	TRY(poll_sample(monitor, MIN(timeout_ms, SOON_MS)));
	if (*monitor->sample)
		return NULL;
	TRY(agent_see_work_end(agent, monitor->kernel->module,
			       MIN(MAX(timeout_ms, LEAST_WORK_MS), WORK_MS), &has_ended));
	TRY(cancel_check());
	TRY(count_launches(monitor, &before));
	TRY(poll_sample(monitor, 0));
	if (!*monitor->sample && !has_ended)
		return decline("no launch has come, and the program's queued work has not ended");
	while (!*monitor->sample && now_ms() < monitor->start + timeout_ms) {
		TRY(count_launches(monitor, &since));
		TRY(poll_sample(monitor, MIN(now_ms() - monitor->start + SOON_MS, timeout_ms)));
		if (!*monitor->sample && since > before)
			return decline("the agent cannot read its launches, such as those of "
				       "cuLaunchGrid");
	}
	return *monitor->sample ? NULL : no_launch_error(timeout_ms);
}

struct error *hooks_await_launch(struct live *live, const struct code_unit *kernel,
				 uint32_t timeout_ms, const struct idler *idler,
				 struct launch_sample **ret)
{
	struct error *err =
		keep_monitor(&(struct monitor){ live, kernel, idler, ret, now_ms() }, timeout_ms);
	return route_is_settled(live, &err) ? err : NULL;
}

struct error *hooks_check_pointer(struct live *live, uint64_t address)
{
	return agent_access(&live->agent, &(struct access){ SPACE_GLOBAL, address, 1 },
			    &(uint8_t){ 0 });
}

struct error *hooks_await_work(struct live *live, const struct code_unit *kernel,
			       uint32_t timeout_ms)
{
	bool has_ended = false;
	if (live->has_agent)
		TRY(agent_see_work_end(&live->agent, kernel->module, timeout_ms, &has_ended));
	TRY(cancel_check());
	return has_ended
		       ? NULL
		       : error_new(ERR_TIMEOUT,
				   "the program's queued work was not seen to end in %u ms; raise "
				   "--timeout",
				   timeout_ms);
}
