/* process.list and doctor.check, which report what prevents attaching on this machine. */
#include "backend/processes.h"
#include "engine/selftest.h"
#include "methods/handlers.h"
#include "sass/nvrtc.h"

/*
 * Removes from *open the routes that failed checks rule out. If no route is left, returns the first
 * such check, or one that rules out both routes. This daemon's own worker does not count as another
 * debugger.
 */
static const struct finding *first_obstacle(pid_t pid, struct finding *findings, size_t count,
					    enum route *open)
{
	const struct finding *first = NULL;
	for (struct finding *finding = findings; finding < findings + count; finding++) {
		if (finding->code == ERR_OTHER_DEBUGGER && finding->routes == ROUTE_ANY &&
		    targets_has(pid))
			finding_set(finding, "other debuggers", ROUTE_ANY, NULL,
				    "this daemon is attached");
		if (finding->code && finding->routes & *open &&
		    (!first || finding->routes == ROUTE_ANY))
			first = finding;
		if (finding->code)
			*open &= ~finding->routes;
	}
	return *open ? NULL : first;
}

struct error *handle_find(struct call *call)
{
	pid_t pid;
	TRY(processes_match(param_string(call, "match"), &pid));
	call->result = json_pack("{si}", "pid", pid);
	return NULL;
}

struct error *handle_processes(struct call *call)
{
	CLEANUP(processes_free) struct process_list list = processes_find();
	json_t *items = json_array();
	call->result = json_pack("{so}", "processes", items);
	for (const struct cuda_process *process = list.items; process < list.items + list.count;
	     process++) {
		autofree struct finding *findings = NULL;
		size_t count;
		enum route open;
		TRY(route_parse(env_value("CUDALIVE_ROUTE"), &open));
		TRY(live_diagnose(process->pid, &findings, &count));
		const struct finding *obstacle =
			first_obstacle(process->pid, findings, count, &open);
		json_array_append_new(items,
				      json_pack("{si so sb sb so?}", "pid", process->pid, "command",
						json_printable(process->command), "attached",
						targets_has(process->pid), "attachable", !obstacle,
						"reason",
						obstacle ? json_printable(obstacle->text) : NULL));
	}
	return NULL;
}

static void report(json_t *result, const struct finding *findings, size_t count)
{
	for (const struct finding *finding = findings; finding < findings + count; finding++)
		json_array_append_new(json_object_get(result, "checks"),
				      json_pack("{ss sb so? so ss}", "check", finding->check, "ok",
						!finding->code, "code",
						finding->code ? json_integer(finding->code) : NULL,
						"message", json_printable(finding->text), "route",
						finding->routes == ROUTE_ANY
							? "both"
							: route_names[finding->routes]));
}

static const struct {
	const char *name, *use;
} tools[] = {
	{ "nvdisasm", "disasm, edit, asm and probes need it" },
	{ "cuobjdump", "only fatbins, objects, libraries and programs need it" },
	{ "ptxas", "replace needs it for source and PTX" },
	{ "nvlink", "replace needs it for device functions and -rdc code" },
	{ "nvcc",
	  "replace needs it for sources that NVRTC cannot compile, such as those with host code" },
	{ "NVRTC", "without it nvcc compiles every source, more slowly" },
};

/* Gives the tool's release and path, if it can be found and run. */
static struct error *try_tool(const char *name, char **ret)
{
	CLEANUP(tool_output_free) struct tool_output output = { 0 };
	autofree char *path = NULL;
	bool is_library = strcmp(name, "NVRTC") == 0;
	TRY(is_library ? nvrtc_find(&path) : tool_find(name, &path));
	TRY(is_library
		    ? nvrtc_version(path, &output)
		    : tool_run((const char *[]){ path, "--version", NULL }, NULL, NULL, &output));
	const char *said = output.err.size ? (char *)output.err.data : "no message";
	if (!output.succeeded)
		return error_new(ERR_NO_TOOL, "%s does not run (%.*s); install it again", path,
				 (int)strcspn(said, "\n"), said);
	const char *release = strstr((char *)output.out.data, "release ");
	release = release ? release : "an unknown release";
	*ret = xasprintf("%.*s, at %s", (int)strcspn(release, ",\n"), release, path);
	return NULL;
}

/* An attach needs none of the tools, so they do not count towards "ok". */
static json_t *check_tools(void)
{
	json_t *list = json_array();
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		autofree char *message = NULL;
		autofree struct error *err = try_tool(tools[i].name, &message);
		if (err)
			message = xasprintf("%s (%s)", err->message, tools[i].use);
		json_array_append_new(list, json_pack("{ss sb so}", "tool", tools[i].name, "ok",
						      !err, "message", json_printable(message)));
	}
	return list;
}

struct error *handle_doctor(struct call *call)
{
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	autofree struct finding *findings = NULL;
	size_t count;
	const char *route = param_string(call, "route");
	enum route open;
	TRY(route_parse(route ? route : env_value("CUDALIVE_ROUTE"), &open));
	TRY(live_diagnose(pid, &findings, &count));
	const struct finding *obstacle = first_obstacle(pid, findings, count, &open);
	int code = obstacle ? obstacle->code : 0;
	if (pid)
		tools_note_process(pid);
	call->result = json_pack("{s[] so}", "checks", "tools", check_tools());
	report(call->result, findings, count);
	if (open && param_bool(call, "self_test")) {
		autofree struct finding *steps = NULL;
		count = selftest_run(open, &steps);
		report(call->result, steps, count);
		for (size_t i = count; i--;) {
			code = steps[i].code ? steps[i].code : code;
			open &= steps[i].code ? ~steps[i].routes : ROUTE_ANY;
		}
	}
	json_t *routes = json_array();
	for (enum route each = ROUTE_AGENT; each <= ROUTE_DEBUGGER; each++)
		if (open & each)
			json_array_append_new(routes, json_string(route_names[each]));
	json_object_set_new(call->result, "ok", json_boolean(!code));
	json_object_set_new(call->result, "code", code ? json_integer(code) : json_null());
	json_object_set_new(call->result, "routes", routes);
	return NULL;
}
