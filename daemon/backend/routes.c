#include "backend/routes.h"

#include "backend/agent_rules.h"
#include "backend/debugger.h"
#include "backend/fault_marks.h"

enum { UNLOAD_WAIT_MS = 1000 };

struct error *route_revive(struct live *live)
{
	struct link *link = &live->link;
	if (!link_is_down(link))
		return NULL;
	if (link->status->held || link->status->target_gone)
		return link_down_error(link);
	TRY(link_restart(link));
	return link_claim(link, live->pid, live->start_time);
}

bool route_suits_agent(const struct live *live)
{
	return live->backend.lists_placements && !live->is_taken && !live->declined &&
	       live->linger_ms >= 0 && !live->link.status->faulted;
}

bool route_is_settled(struct live *live, struct error **err)
{
	if (!*err || ((*err)->code != ERR_NO_FAST_ROUTE && (*err)->code != ERR_FAULTED))
		return true;
	free(live->declined);
	live->declined =
		xstrdup((*err)->code == ERR_FAULTED ? "the GPU has faulted" : (*err)->message);
	free(take_indirect(err));
	return false;
}

static struct error *begin_debugger(struct live *live, struct module_list *ret)
{
	if (live->shuns_debugger)
		return error_new(
			ERR_NO_FAST_ROUTE,
			"that needs the debugger%s%s, which is not taken unasked; make the "
			"change again without --wait",
			live->declined ? ", since " : "", live->declined ? live->declined : "");
	/* Without an agent or under --hold, the user has chosen the debugger or has no other route.
	 */
	if (live->has_agent && live->linger_ms >= 0 && !live->link.status->held)
		TRY(fault_marks_check(live->link.status, live->pid, live->start_time));
	/* CUPTI holds libcuda's one callback for tools, which the debugger needs. */
	if (live->recorder.has_cupti)
		TRY(agent_report_recording(&live->agent, RECORDING_END,
					   &(struct recording_report){ 0 }));
	link_dismiss_if_worn(&live->link);
	TRY(route_revive(live));
	/* An attach in the midst of an unload is a race in the driver. */
	for (int i = 0;
	     !live->link.status->held && agent_sees_unload(&live->agent) && i < UNLOAD_WAIT_MS; i++)
		sleep_ms(1);
	live->is_taken = live->used_debugger = true;
	struct error *err = debugger_begin(&live->link, live->reserve_mib, ret);
	return live->declined && err && error_exit_status(err->code) == EXIT_CANNOT_ATTACH
		       ? error_prefix(err, "this needs the debugger (%s), but ", live->declined)
		       : err;
}

struct error *route_begin(struct live *live, bool may_lag, struct module_list *ret)
{
	struct backend *backend = &live->backend;
	free(TAKE(live->held));
	backend->lists_placements = live->has_agent;
	backend->compares_wholes = backend->redirects = false;
	if (live->has_agent)
		agent_rouse(&live->agent);
	TRY(route_revive(live));
	if (live->has_agent) {
		if (live->linger_ms < 0)
			TRY(route_take_debugger(live));
		struct error *err = agent_list(&live->agent, may_lag, ret);
		backend->compares_wholes = !err && route_suits_agent(live);
		backend->redirects = !err && live->linger_ms >= 0;
		if (route_is_settled(live, &err))
			return err;
	}
	backend->lists_placements = false;
	return begin_debugger(live, ret);
}

void route_end(struct live *live)
{
	if (live->is_taken)
		debugger_end(&live->link, live->linger_ms);
	live->is_taken = false;
	free(TAKE(live->held));
	bytes_free(&live->agent.image);
}

struct error *route_take_debugger(struct live *live)
{
	struct module_list list = { 0 };
	if (live->is_taken && (live->held || !live->backend.lists_placements))
		return NULL;
	TRY(begin_debugger(live, &list));
	live->held = xmemdup(list.items, list.count * sizeof *list.items);
	live->held_count = list.count;
	return NULL;
}

/*
 * The driver reuses module ids. But if the agent has seen a module both before and after the
 * debugger made its list, the entry with that id is the same module.
 */
struct error *route_translate(struct live *live, uint64_t *serial)
{
	struct inventory *inventory = &live->agent.inventory;
	struct listed_module *module;
	TRY(route_take_debugger(live));
	if (!live->backend.lists_placements)
		return NULL;
	if (!inventory_is_current(inventory))
		TRY(inventory_list_modules(inventory));
	TRY(inventory_find(inventory, *serial, &module));
	for (size_t i = 0; i < live->held_count; i++) {
		if (live->held[i].id == module->info.id) {
			*serial = live->held[i].serial;
			return NULL;
		}
	}
	return module_gone_error();
}
