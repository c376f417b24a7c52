#include "backend/recordings.h"

#include <stdio.h>

#include "backend/agent_rules.h"
#include "backend/routes.h"
#include "base/cancel.h"

/* A request that waits for its turn asks more often than this. */
enum { WAITING_MS = 200 };

void recording_free(struct recording *recording)
{
	for (size_t i = 0; i < recording->kernel_count; i++)
		free(recording->kernels[i].name);
	free(recording->kernels);
	free(recording->launches);
	*recording = (struct recording){ 0 };
}

bool recording_is_awaited(const struct live *live)
{
	return live->recorder.next && now_ms() < live->recorder.asked_at + WAITING_MS;
}

static struct error *take_turn(struct live *live, const void *owner)
{
	if (!recording_is_awaited(live) || live->recorder.next == owner) {
		live->recorder.next = live->recorder.owner ? owner : NULL;
		live->recorder.asked_at = now_ms();
	}
	return live->recorder.owner || live->recorder.next
		       ? error_new(ERR_BUSY, "another command is timing the program's launches")
		       : NULL;
}

static struct error *find_subscriber(struct live *live)
{
	struct wire_reply reply;
	if (live->recorder.subscriber)
		return NULL;
	TRY(route_revive(live));
	TRY(link_call(&live->link, (struct wire_request){ .op = WIRE_SUBSCRIBER }, 0, &reply));
	live->recorder.subscriber = reply.count;
	return NULL;
}

struct error *recording_start(struct live *live, const void *owner,
			      const struct recording_request *request)
{
	struct agent *agent = &live->agent;
	struct recording_order order = { .most_launches = request->most_launches,
					 .most_ms = request->most_ms,
					 .source = request->source };
	if (!live->has_agent || !agent->arrivals_at)
		return decline("no agent sees the program's launches");
	TRY(take_turn(live, owner));
	if (request->source == SOURCE_CUPTI)
		TRY(find_subscriber(live));
	order.subscriber = live->recorder.subscriber;
	if (request->kernel)
		TRY(agent_find_handle(agent, request->kernel, &order.function));
	for (size_t i = 0, at = 0; i < request->folders->count; i++)
		if (at + strlen(request->folders->items[i]) + 2 < sizeof order.folders)
			at = (size_t)(stpcpy(order.folders + at, request->folders->items[i]) + 1 -
				      order.folders);
	TRY(agent_check_free(agent));
	memcpy(agent->channel->bytes, &order, sizeof order);
	TRY(agent_ask(agent, (struct channel_request){ .op = CHANNEL_RECORD }, NULL, 0,
		      &(uint64_t){ 0 }));
	live->recorder.owner = owner;
	live->recorder.has_cupti = request->source == SOURCE_CUPTI;
	return NULL;
}

static struct error *check_owner(const struct live *live, const void *owner)
{
	return live->recorder.owner == owner
		       ? NULL
		       : error_new(ERR_NOT_ATTACHED,
				   "another command has stopped the agent; measure again");
}

struct error *recording_ask(struct live *live, const void *owner, struct recording_report *ret)
{
	TRY(check_owner(live, owner));
	return agent_report_recording(&live->agent, RECORDING_ASK, ret);
}

static struct error *fetch(const struct walk *walk, struct recording *ret)
{
	const struct recording_report *report = &ret->report;
	size_t kernels = MIN(report->kernel_count, MOST_RECORDED_KERNELS),
	       launches = MIN(report->launch_count, MOST_RECORDED_LAUNCHES);
	autofree struct recorded_kernel *facts = xcalloc(kernels, sizeof *facts);
	ret->launches = xcalloc(launches, sizeof *ret->launches);
	if ((kernels && !walk_read(walk, report->kernels, facts, kernels * sizeof *facts)) ||
	    (launches &&
	     !walk_read(walk, report->launches, ret->launches, launches * sizeof *ret->launches)))
		return error_new(ERR_EXITED, "the program has ended, so there are no times");
	for (size_t i = 0; i < kernels; i++) {
		char *name = walk_text(walk, facts[i].name);
		facts[i].first_namesake = MIN(facts[i].first_namesake, (uint32_t)i);
		*APPEND(ret->kernels, ret->kernel_count) = (struct timed_kernel){
			facts[i], name ? name : xstrdup("?"),
			facts[i].function
				? walk_word(walk, facts[i].function + walk->layout.function.address)
				: 0
		};
	}
	for (size_t i = 0; i < launches; i++)
		if (ret->launches[i].kernel < kernels)
			ret->launches[ret->launch_count++] = ret->launches[i];
	return NULL;
}

/*
 * A stall of the GPU can keep a thread in its launch for longer than the agent holds the other
 * threads up. The agent then keeps trying by itself.
 */
static struct error *end(struct agent *agent, struct recording_report *ret)
{
	double deadline = now_ms() + CHANNEL_STALLS_MS;
	TRY(agent_report_recording(agent, RECORDING_END, ret));
	while (!ret->is_over) {
		if (now_ms() > deadline)
			return error_new(ERR_TIMEOUT,
					 "a thread of the program is stuck in a launch, so there "
					 "are no times; cudaliv warps shows what runs");
		TRY(cancel_check());
		sleep_ms(CANCEL_POLL_MS);
		TRY(agent_report_recording(agent, RECORDING_ASK, ret));
	}
	return NULL;
}

struct error *recording_finish(struct live *live, const void *owner, struct recording *ret)
{
	struct agent *agent = &live->agent;
	struct error *err = NULL;
	TRY(check_owner(live, owner));
	live->recorder.owner = NULL;
	live->recorder.has_cupti = false;
	if (ret && !(err = end(agent, &ret->report)))
		err = fetch(&agent->inventory.walk, ret);
	return error_first(err, agent_report_recording(agent, RECORDING_DROP,
						       &(struct recording_report){ 0 }));
}
