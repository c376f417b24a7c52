#include "backend/agent_rules.h"

#include <stdio.h>

#include "backend/agent_code.h"
#include "wire/errors.h"

static struct error *ask(struct agent *agent, struct channel_request request, uint64_t *ret)
{
	return agent_ask(agent, request, NULL, 0, ret);
}

struct error *agent_hook_launches(struct agent *agent)
{
	const struct walk *walk = &agent->inventory.walk;
	TRY(agent_check_free(agent));
	memcpy(agent->channel->bytes, &walk->layout, sizeof walk->layout);
	return ask(agent, (struct channel_request){ .op = CHANNEL_HOOK, .address = walk->libcuda },
		   &agent->arrivals_at);
}

struct error *agent_find_handle(const struct agent *agent, const struct code_unit *unit,
				uint64_t *ret)
{
	struct listed_module *module;
	TRY(inventory_find(&agent->inventory, unit->module, &module));
	for (size_t i = 0; i < module->placement_count; i++) {
		if (module->placements[i].address == unit->address) {
			*ret = module->placements[i].handle;
			return NULL;
		}
	}
	return module_gone_error();
}

struct error *agent_list_rules(struct agent *agent, struct listed_rule **ret, size_t *count)
{
	const struct walk *walk = &agent->inventory.walk;
	const struct rule_report *reports = (const void *)agent->channel->bytes;
	uint64_t listed;
	if (!(agent->channel->features >> CHANNEL_RULES & 1))
		return NULL;
	TRY(ask(agent, (struct channel_request){ .op = CHANNEL_RULES }, &listed));
	for (size_t i = 0; i < MIN(listed, CHANNEL_CAPACITY(*reports)); i++) {
		struct listed_rule *rule = APPEND(*ret, *count);
		const struct rule_report *own = memcpy(&rule->report, &reports[i], sizeof *reports);
		rule->report.miss[sizeof own->miss - 1] = 0;
		if (own->is_orphan || !own->kernel)
			continue;
		rule->address = walk_word(walk, own->function + walk->layout.function.address);
		rule->new_address = walk_word(walk, own->kernel + walk->layout.function.address);
		rule->new_module = walk_word(walk, own->kernel + walk->layout.function.module);
	}
	return NULL;
}

static struct error *ask_of(struct agent *agent, uint64_t serial, enum channel_op op, uint64_t rule,
			    uint64_t length)
{
	return agent_ask(agent,
			 (struct channel_request){ .op = op, .address = rule, .length = length },
			 &serial, 1, &(uint64_t){ 0 });
}

static struct error *send_order(struct agent *agent, const struct rule_request *request,
				uint64_t *ret)
{
	struct rule_order *order = (void *)agent->channel->bytes;
	const struct bytes *cubin = &request->cubin;
	uint64_t serial = request->kernel.module, handle = 0;
	if (strlen(request->name) >= sizeof order->name)
		return decline("its name is too long for the agent");
	TRY(agent_find_handle(agent, &request->kernel, &handle));
	TRY(agent_check_free(agent));
	order->function = handle;
	order->cubin_size = cubin->size;
	order->needs_shared = request->needs_shared;
	order->keeps_cluster = request->keeps_cluster;
	order->shape = *request->shape;
	memcpy(order->block, request->block, sizeof order->block);
	snprintf(order->name, sizeof order->name, "%s", request->name);
	TRY(agent_ask(agent, (struct channel_request){ .op = CHANNEL_STAGE }, &serial, 1, ret));
	for (size_t done = 0, size; done < cubin->size; done += size) {
		size = MIN(cubin->size - done, sizeof agent->channel->bytes);
		memcpy(agent->channel->bytes, cubin->data + done, size);
		TRY(ask_of(agent, serial, CHANNEL_FILL, *ret, size));
	}
	return NULL;
}

struct error *agent_stage(struct agent *agent, const struct rule_request *request,
			  struct listed_rule *ret)
{
	autofree struct listed_rule *rules = NULL;
	uint64_t serial = request->kernel.module, id = 0;
	size_t count = 0;
	TRY(send_order(agent, request, &id));
	TRY(agent_prepare_load(agent, serial));
	/* Unloads the retired rules that an earlier change could not wait for. */
	TRY(ask_of(agent, serial, CHANNEL_UNLOAD, 0, 0));
	TRY(ask_of(agent, serial, CHANNEL_PREPARE, id, 0));
	TRY(ask_of(agent, serial, CHANNEL_TRY, id, 0));
	TRY(agent_list_rules(agent, &rules, &count));
	for (size_t i = 0; i < count; i++) {
		if (rules[i].report.rule == id && rules[i].new_address) {
			*ret = rules[i];
			return NULL;
		}
	}
	return module_gone_error();
}

struct error *agent_switch(struct agent *agent, const struct rule_switch *switches, size_t count)
{
	if (count > CHANNEL_CAPACITY(*switches))
		return error_new(ERR_LIMIT, "that is more kernels than the agent switches at once");
	TRY(agent_check_free(agent));
	memcpy(agent->channel->bytes, switches, count * sizeof *switches);
	return ask(agent, (struct channel_request){ .op = CHANNEL_SWITCH, .length = count },
		   &(uint64_t){ 0 });
}

static struct error *collect_in(struct agent *agent, uint64_t serial, uint32_t timeout_ms,
				struct commit_result *ret)
{
	uint64_t unheld;
	bool has_ended = false;
	TRY(agent_ask(agent, (struct channel_request){ .op = CHANNEL_RETIRE }, &serial, 1,
		      &unheld));
	if (!timeout_ms)
		return NULL;
	TRY(agent_see_work_end(agent, serial, timeout_ms, &has_ended));
	ret->has_queued |= !has_ended;
	if (!has_ended)
		return NULL;
	/* A thread that was in the midst of a launch has let go of its rule by now. */
	uint64_t before = unheld;
	TRY(agent_ask(agent, (struct channel_request){ .op = CHANNEL_RETIRE }, &serial, 1,
		      &unheld));
	if (unheld > before)
		TRY(agent_see_work_end(agent, serial, timeout_ms, &has_ended));
	if (!unheld || !has_ended)
		return NULL;
	TRY(link_release(agent->link));
	return ask_of(agent, serial, CHANNEL_UNLOAD, 0, 0);
}

struct error *agent_collect(struct agent *agent, uint32_t timeout_ms, struct commit_result *ret)
{
	autofree struct listed_rule *rules = NULL;
	autofree uint64_t *serials = NULL;
	size_t count = 0;
	TRY(agent_list_rules(agent, &rules, &count));
	for (size_t i = agent_contexts(agent, UNKNOWN_DEVICE, &serials); i--;) {
		struct listed_module *module;
		bool has_rule = false;
		TRY(inventory_find(&agent->inventory, serials[i], &module));
		for (size_t r = 0; r < count; r++)
			has_rule |= rules[r].report.context == module->walked.context ||
				    rules[r].report.is_orphan;
		if (has_rule)
			TRY(collect_in(agent, serials[i], timeout_ms, ret));
	}
	count = 0;
	free(TAKE(rules));
	TRY(agent_list_rules(agent, &rules, &count));
	for (size_t i = 0; i < count; i++)
		ret->is_stuck |= rules[i].report.is_stuck;
	return NULL;
}

static int compare_counts(const void *one, const void *other)
{
	uint64_t a = ((const struct launch_count *)one)->function,
		 b = ((const struct launch_count *)other)->function;
	return (a > b) - (a < b);
}

struct error *agent_count_launches(struct agent *agent, struct launch_tally **ret, size_t *count)
{
	const struct inventory *inventory = &agent->inventory;
	uint64_t listed;
	if (!agent->arrivals_at)
		return decline("the agent does not see launches");
	TRY(ask(agent, (struct channel_request){ .op = CHANNEL_COUNTS }, &listed));
	listed = MIN(listed, CHANNEL_CAPACITY(struct launch_count));
	autofree struct launch_count *counts =
		xmemdup(agent->channel->bytes, listed * sizeof *counts);
	qsort(counts, listed, sizeof *counts, compare_counts);
	for (const struct listed_module *module = inventory->modules;
	     module < inventory->modules + inventory->module_count; module++) {
		for (size_t i = 0; i < module->placement_count; i++) {
			const struct placement *placement = &module->placements[i];
			const struct launch_count *own =
				bsearch(&(struct launch_count){ placement->handle }, counts, listed,
					sizeof *counts, compare_counts);
			if (own && own->module_number == module->walked.number)
				*APPEND(*ret, *count) =
					(struct launch_tally){ placement->address, own->launches };
		}
	}
	return NULL;
}

struct error *agent_report_recording(struct agent *agent, enum recording_step step,
				     struct recording_report *ret)
{
	TRY(ask(agent, (struct channel_request){ .op = CHANNEL_RECORDED, .length = step },
		&(uint64_t){ 0 }));
	memcpy(ret, agent->channel->bytes, sizeof *ret);
	ret->interruption[sizeof ret->interruption - 1] = 0;
	return NULL;
}

static struct error *ask_for_sample(struct agent *agent, const struct code_unit *kernel, bool anew,
				    uint64_t *ret)
{
	struct channel_request request = { .op = CHANNEL_SAMPLE, .length = anew };
	TRY(agent_find_handle(agent, kernel, &request.address));
	return agent_ask(agent, request, &kernel->module, 1, ret);
}

struct error *agent_want_sample(struct agent *agent, const struct code_unit *kernel)
{
	return ask_for_sample(agent, kernel, true, &(uint64_t){ 0 });
}

struct error *agent_fetch_sample(struct agent *agent, const struct code_unit *kernel,
				 struct launch_sample **ret)
{
	uint64_t has_come = false;
	TRY(ask_for_sample(agent, kernel, false, &has_come));
	if (has_come) {
		*ret = xmemdup(agent->channel->bytes, sizeof **ret + MOST_PARAMETER_BYTES);
		(*ret)->size = MIN((*ret)->size, MOST_PARAMETER_BYTES);
	}
	return NULL;
}
