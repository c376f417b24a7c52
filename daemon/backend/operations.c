/*
 * A process as a backend. Each operation goes to the agent, and to the debugger if the agent
 * declines.
 */
#include "backend/agent_code.h"
#include "backend/agent_data.h"
#include "backend/debugger.h"
#include "backend/flush.h"
#include "backend/look.h"
#include "backend/routes.h"

static struct live *from(struct backend *backend)
{
	return (struct live *)backend;
}

static struct error *begin(struct backend *backend, bool may_lag, struct module_list *ret)
{
	return route_begin(from(backend), may_lag, ret);
}

static void end(struct backend *backend)
{
	route_end(from(backend));
}

static size_t placements(struct backend *backend, uint64_t serial, const struct placement **ret)
{
	struct listed_module *module;
	autofree struct error *gone =
		inventory_find(&from(backend)->agent.inventory, serial, &module);
	*ret = gone ? NULL : module->placements;
	return gone ? 0 : module->placement_count;
}

static struct error *image(struct backend *backend, uint64_t module, bool relocated,
			   struct bytes *ret)
{
	struct live *live = from(backend);
	if (backend->lists_placements && !relocated)
		return agent_image(&live->agent, module, false, ret);
	TRY_AGENT(live, agent_image(&live->agent, module, true, ret));
	TRY(route_translate(live, &module));
	return debugger_image(&live->link, module, relocated, ret);
}

static struct error *read_code(struct backend *backend, const struct code_unit *unit,
			       enum code_source source, uint8_t *ret)
{
	struct live *live = from(backend);
	struct code_unit held = *unit;
	TRY_AGENT(live, agent_read(&live->agent, unit, ret));
	TRY(route_translate(live, &held.module));
	return debugger_read(&live->link, &held, source, ret);
}

/* The debugger compares only what it writes. */
static struct error *compare_wholes(struct live *live, const struct commit *commit)
{
	for (const struct code_write *whole = commit->wholes;
	     whole < commit->wholes + commit->whole_count; whole++) {
		autofree uint8_t *code = xrealloc(NULL, whole->unit.size);
		TRY(read_code(&live->backend, &whole->unit, CODE_RESIDENT_FOR_WRITE, code));
		if (memcmp(code, whole->before, whole->size) != 0)
			return code_changed_error();
	}
	return NULL;
}

static struct error *commit(struct backend *backend, const struct commit *change,
			    struct commit_result *ret)
{
	struct live *live = from(backend);
	size_t count = change->write_count + change->gate_count;
	if (!change->gate_count)
		TRY_AGENT(live, agent_commit(&live->agent, change, ret));
	autofree struct code_unit *units = xcalloc(count, sizeof *units);
	TRY(route_take_debugger(live));
	for (size_t i = 0; i < count; i++) {
		units[i] = i < change->write_count ? change->writes[i].unit
						   : change->gates[i - change->write_count].kernel;
		TRY(route_translate(live, &units[i].module));
	}
	TRY(compare_wholes(live, change));
	return flush_if_owed(live, debugger_commit(&live->link, change, units, ret));
}

static struct error *store_token(struct live *live, const struct arena *arena)
{
	uint64_t token = arena->token;
	return look_at_memory(
		live, &(struct access){ SPACE_GLOBAL, arena->address, sizeof token, true }, &token);
}

/* A borrowed thread allocates for both routes. */
static struct error *allocate(struct backend *backend, struct arena *arena)
{
	struct live *live = from(backend);
	struct wire_reply reply;
	TRY(route_revive(live));
	struct error *err =
		link_call(&live->link,
			  (struct wire_request){ .op = WIRE_ALLOCATE, .arena = *arena }, 0, &reply);
	if (!err && !arena->host)
		err = store_token(live, &reply.arena);
	route_end(live);
	if (!err)
		*arena = reply.arena;
	return err;
}

static struct error *owns(struct backend *backend, const struct arena *arena, bool *ret)
{
	struct live *live = from(backend);
	if (arena->host) {
		autofree struct error *err = look_at_host(
			live, arena, &(struct access){ SPACE_GLOBAL, arena->address, 1 },
			&(char){ 0 });
		*ret = !err;
		return err && err->code != ERR_MISMATCH ? TAKE(err) : NULL;
	}
	TRY_AGENT(live, agent_owns(&live->agent, arena, ret));
	TRY(route_take_debugger(live));
	return debugger_owns(&live->link, arena, ret);
}

static struct error *visit(struct live *live, uint32_t device, const struct bytes *module,
			   const char *kernel)
{
	struct error *err = route_take_debugger(live);
	if (!err)
		err = debugger_visit(&live->link, device, module, kernel,
				     &live->stacks[device % WIRE_MAX_DEVICES]);
	route_end(live);
	return err;
}

static struct error *stack(struct backend *backend, uint32_t device, uint64_t *ret)
{
	struct live *live = from(backend);
	if (backend->lists_placements) {
		struct error *err = agent_stack(&live->agent, device, ret);
		if (route_is_settled(live, &err))
			return err;
	}
	/* The stack limit is asked for only once, since asking takes the debugger. */
	if (!live->stacks[device % WIRE_MAX_DEVICES])
		TRY(visit(live, device, NULL, NULL));
	*ret = live->stacks[device % WIRE_MAX_DEVICES];
	return NULL;
}

static struct error *load(struct backend *backend, uint32_t device, const struct bytes *module,
			  const char *kernel)
{
	return visit(from(backend), device, module, kernel);
}

static void destroy(struct backend *backend)
{
	struct live *live = from(backend);
	helper_stop(&live->evictor);
	agent_close(&live->agent);
	link_close(&live->link);
	free(live->held);
	free(live->declined);
	free(live);
}

const struct backend_ops live_ops = {
	.begin = begin,
	.end = end,
	.image = image,
	.read = read_code,
	.commit = commit,
	.allocate = allocate,
	.owns = owns,
	.destroy = destroy,
	.stack = stack,
	.load = load,
	.placements = placements,
	.rules = &live_rule_ops,
};
