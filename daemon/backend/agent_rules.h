/* The agent's rules and counts of launches. backend.h has the contracts, as struct rule_ops. */
#pragma once

#include "backend/agent.h"
#include "wire/recording.h"

/* Installs the launch hooks. Without them the agent declines the calls below, and does all else. */
struct error *agent_hook_launches(struct agent *agent);

struct error *agent_stage(struct agent *agent, const struct rule_request *request,
			  struct listed_rule *ret);
struct error *agent_switch(struct agent *agent, const struct rule_switch *switches, size_t count);
struct error *agent_list_rules(struct agent *agent, struct listed_rule **ret, size_t *count);
struct error *agent_collect(struct agent *agent, uint32_t timeout_ms, struct commit_result *ret);
struct error *agent_count_launches(struct agent *agent, struct launch_tally **ret, size_t *count);

struct error *agent_report_recording(struct agent *agent, enum recording_step step,
				     struct recording_report *ret);

/* Has the hooks keep the kernel's next launch. */
struct error *agent_want_sample(struct agent *agent, const struct code_unit *kernel);

/*
 * Leaves *ret NULL until the launch that agent_want_sample() asked for has come. The caller frees
 * *ret.
 */
struct error *agent_fetch_sample(struct agent *agent, const struct code_unit *kernel,
				 struct launch_sample **ret);

/* The program's handle for a loaded function. */
struct error *agent_find_handle(const struct agent *agent, const struct code_unit *unit,
				uint64_t *ret);
