/* process.list and doctor.check: what stands in the way on this machine. */
#include "driver/processes.h"
#include "engine/selftest.h"
#include "methods/handlers.h"

/* The first failure, leaving aside that our own worker has a claim on an attached process. */
static const struct finding *first_obstacle(pid_t pid, struct finding *findings, size_t count)
{
	const struct finding *first = NULL;
	for (struct finding *finding = findings; finding < findings + count; finding++) {
		if (finding->code == ERR_OTHER_DEBUGGER && targets_has(pid))
			finding_set(finding, "other debuggers", NULL, "this daemon is attached");
		if (finding->code && !first)
			first = finding;
	}
	return first;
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
		TRY(live_diagnose(process->pid, &findings, &count));
		const struct finding *obstacle = first_obstacle(process->pid, findings, count);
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
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		json_array_append_new(json_object_get(result, "checks"),
				      json_pack("{ss sb so? so}", "check", finding->check, "ok",
						!finding->code, "code",
						finding->code ? json_integer(finding->code) : NULL,
						"message", json_printable(finding->text)));
		if (finding->code)
			json_object_set(result, "ok", json_false());
	}
}

struct error *handle_doctor(struct call *call)
{
	pid_t pid = (pid_t)param_int(call, "pid", 0);
	autofree struct finding *findings = NULL;
	size_t count;
	TRY(live_diagnose(pid, &findings, &count));
	bool clear = !first_obstacle(pid, findings, count);
	call->result = json_pack("{sb s[]}", "ok", true, "checks");
	report(call->result, findings, count);
	if (clear && param_bool(call, "self_test")) {
		autofree struct finding *steps = NULL;
		count = selftest_run(&steps);
		report(call->result, steps, count);
	}
	return NULL;
}
