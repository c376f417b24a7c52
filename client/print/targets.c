/* Results about processes and the daemon. */
#include "client/print/print.h"

static char *patch_count(long long count)
{
	return xasprintf("%lld patch%s", count, count == 1 ? "" : "es");
}

void print_processes(json_t *result)
{
	json_t *process;
	if (!json_array_size(json_object_get(result, "processes"))) {
		print_line("no CUDA process is visible to this user");
		return;
	}
	print_line("%-8s %-9s %s", "PID", "ATTACH", "COMMAND");
	FOR_EACH (process, result, "processes") {
		const char *state = bool_of(process, "attached")     ? "attached"
				    : bool_of(process, "attachable") ? "yes"
								     : "no";
		print_line("%-8lld %-9s %.200s", int_of(process, "pid"), state,
			   text_of(process, "command"));
		if (*text_of(process, "reason"))
			print_line("%18s %s", "", text_of(process, "reason"));
	}
}

void print_attach(json_t *result)
{
	size_t kernels = (size_t)int_of(result, "kernels"),
	       modules = (size_t)int_of(result, "modules");
	autofree char *patches = patch_count(int_of(result, "patches"));
	print_line("attached to %lld: %zu kernel%s in %zu module%s, %lld loaded, %s%s%s",
		   int_of(result, "pid"), kernels, plural(kernels), modules, plural(modules),
		   int_of(result, "loaded"), patches,
		   bool_of(result, "hold") ? "; holding the debugger" : "",
		   bool_of(result, "fast") ? "; the agent runs" : "; no agent runs");
}

void print_open(json_t *result)
{
	size_t kernels = (size_t)int_of(result, "kernels"),
	       modules = (size_t)int_of(result, "modules");
	print_line("opened %s as target %lld: %zu kernel%s in %zu module%s",
		   text_of(result, "path"), int_of(result, "pid"), kernels, plural(kernels),
		   modules, plural(modules));
}

void print_save(json_t *result)
{
	size_t patched = (size_t)int_of(result, "patched");
	print_line("saved %s for %s, with %zu patched function%s", text_of(result, "path"),
		   text_of(result, "arch"), patched, plural(patched));
}

void print_detach(json_t *result)
{
	autofree char *left = patch_count(int_of(result, "patches"));
	if (json_array_size(json_object_get(result, "reverted")))
		print_revert(result);
	print_line("detached from %lld, leaving %s", int_of(result, "pid"), left);
}

static void print_fault(json_t *fault)
{
	autofree char *line = xasprintf("  GPU fault: %s", text_of(fault, "cause"));
	if (*text_of(fault, "kernel"))
		append_text(&line, " at %s+%s", text_of(fault, "kernel"), text_of(fault, "offset"));
	if (int_of(fault, "patch"))
		append_text(&line, ", in code changed by patch %lld", int_of(fault, "patch"));
	print_line("%s", line);
}

void print_status(json_t *result)
{
	json_t *target, *item;
	print_line("cudalived %s, pid %lld", text_of(result, "version"), int_of(result, "pid"));
	if (!json_array_size(json_object_get(result, "targets")))
		print_line("no process is attached");
	FOR_EACH (target, result, "targets") {
		bool counted = json_is_integer(json_object_get(target, "patches"));
		autofree char *patches =
			counted ? patch_count(int_of(target, "patches")) : xstrdup("busy");
		print_line("%-8lld %-11s %-11s %.200s", int_of(target, "pid"),
			   text_of(target, "state"), patches, text_of(target, "command"));
		if (json_is_object(json_object_get(target, "fault")))
			print_fault(json_object_get(target, "fault"));
		FOR_EACH (item, target, "warnings")
			print_line("  %s", json_string_value(item));
	}
	FOR_EACH (item, result, "detached")
		print_line("%-8lld %-11s has patches; attach to list or revert them",
			   json_integer_value(item), "detached");
}

int verdict_status(json_t *result)
{
	json_t *target;
	FOR_EACH (target, result, "targets")
		if (strcmp(text_of(target, "state"), "worker_lost") == 0)
			return EXIT_STATE_UNKNOWN;
	return EXIT_DONE;
}

void print_doctor(json_t *result)
{
	json_t *check;
	const char *failure = bool_of(result, "ok") ? "warn" : "FAIL";
	FOR_EACH (check, result, "checks")
		print_line("%-4s %-17s %-9s %s", bool_of(check, "ok") ? "ok" : failure,
			   text_of(check, "check"), text_of(check, "route"),
			   text_of(check, "message"));
	FOR_EACH (check, result, "tools")
		print_line("%-4s %-27s %s", bool_of(check, "ok") ? "ok" : "warn",
			   text_of(check, "tool"), text_of(check, "message"));
}

int verdict_doctor(json_t *result)
{
	if (bool_of(result, "ok"))
		return EXIT_DONE;
	return error_exit_status((int)int_of(result, "code"));
}

void print_shutdown(json_t *result)
{
	json_t *path;
	FOR_EACH (path, result, "kept")
		print_line("unsaved patches are kept in %s; pass that file to cudaliv apply",
			   json_string_value(path));
	print_line("cudalived (pid %lld) has ended", int_of(result, "pid"));
}
