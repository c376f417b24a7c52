/* A process's rules, which only its agent has. */
#include "backend/agent_rules.h"
#include "backend/routes.h"

static struct error *agent_of(struct backend *backend, struct agent **ret)
{
	struct live *live = (struct live *)backend;
	*ret = &live->agent;
	return live->has_agent
		       ? NULL
		       : error_new(ERR_NO_FAST_ROUTE,
				   "a redirect needs the agent, which does not run now; run "
				   "cudaliv attach %d --route auto",
				   live->pid);
}

static struct error *stage(struct backend *backend, const struct rule_request *request,
			   struct listed_rule *ret)
{
	struct live *live = (struct live *)backend;
	if (!route_suits_agent(live))
		return decline(live->declined ? live->declined : "the debugger has the program");
	autofree struct error *err = agent_stage(&live->agent, request, ret);
	return err && err->code == ERR_FAULTED ? decline("the GPU has faulted") : TAKE(err);
}

static struct error *switch_rules(struct backend *backend, const struct rule_switch *switches,
				  size_t count)
{
	struct agent *agent;
	TRY(agent_of(backend, &agent));
	return agent_switch(agent, switches, count);
}

static struct error *list(struct backend *backend, struct listed_rule **ret, size_t *count)
{
	struct agent *agent;
	TRY(agent_of(backend, &agent));
	return agent_list_rules(agent, ret, count);
}

/* What cannot be unloaded now is unloaded after a later change. */
static void collect(struct backend *backend, uint32_t timeout_ms, struct commit_result *ret)
{
	struct live *live = (struct live *)backend;
	if (route_suits_agent(live))
		free(agent_collect(&live->agent, timeout_ms, ret));
}

static struct error *count_launches(struct backend *backend, struct launch_tally **ret,
				    size_t *count)
{
	struct agent *agent;
	TRY(agent_of(backend, &agent));
	return agent_count_launches(agent, ret, count);
}

const struct rule_ops live_rule_ops = { stage, switch_rules, list, collect, count_launches };
