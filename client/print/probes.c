/* Results about probes, and their records. */
#include <stdio.h>

#include "base/text.h"
#include "client/print/print.h"

char *text_of_probe(json_t *probe)
{
	char *text = *text_of(probe, "call")	? xasprintf("calling %s", text_of(probe, "call"))
		     : *text_of(probe, "print") ? xasprintf("printing %s", text_of(probe, "print"))
						: xstrdup("counting");
	if (*text_of(probe, "if"))
		append_text(&text, " if %s", text_of(probe, "if"));
	return text;
}

/* Describes a probe's offset, and for a source line the chosen instruction. The caller frees it. */
static char *text_of_site(json_t *probe)
{
	char *text = xasprintf("%s+%s", text_of(probe, "kernel"), text_of(probe, "offset"));
	if (*text_of(probe, "source"))
		append_text(&text, " (%s, %s %s)", text_of(probe, "source"),
			    json_is_true(json_object_get(probe, "after")) ? "after" : "before",
			    text_of(probe, "instruction"));
	return text;
}

void print_probe(json_t *result)
{
	json_t *probe, *line;
	FOR_EACH (probe, result, "probes") {
		autofree char *site = text_of_site(probe);
		if (*text_of(probe, "error"))
			print_line("%s", text_of(probe, "error"));
		else if (int_of(probe, "patch"))
			print_line("patch %lld applied: probe at %s", int_of(probe, "patch"), site);
		else
			print_line("%s can be probed, with this code; nothing was written", site);
		FOR_EACH (line, probe, "code")
			print_line("  %s", json_string_value(line));
	}
}

void print_probes(json_t *result)
{
	json_t *probe;
	if (!json_array_size(json_object_get(result, "probes"))) {
		print_line("no probes");
		return;
	}
	print_line("%5s %14s  %s", "PATCH", "HITS", "PROBE");
	FOR_EACH (probe, result, "probes") {
		autofree char *kind = text_of_probe(probe);
		print_line("%5lld %14lld  %s+%s, %s", int_of(probe, "patch"), int_of(probe, "hits"),
			   text_of(probe, "kernel"), text_of(probe, "offset"), kind);
	}
}

static void print_record(json_t *record)
{
	autofree char *block = text_of_index(record, "block", ",");
	autofree char *thread = text_of_index(record, "thread", ",");
	autofree char *line =
		xasprintf("patch %lld block %s thread %s:", int_of(record, "patch"), block, thread);
	json_t *item;
	FOR_EACH (item, record, "values") {
		autofree char *value = text_of_value(json_object_get(item, "value"));
		append_text(&line, " %s%s%s", text_of(item, "name"),
			    *text_of(item, "name") ? "=" : "", value);
	}
	if (int_of(record, "omitted"))
		append_text(&line, " and %lld more, which did not fit", int_of(record, "omitted"));
	static long long first_ns;
	const char *kernel = text_of(record, "kernel");
	first_ns = first_ns ? first_ns : int_of(record, "time_ns");
	if (int_of(record, "time_ns"))
		print_line("%s  (%s, %.3f us)", line, kernel,
			   (double)(int_of(record, "time_ns") - first_ns) / 1000);
	else
		print_line("%s  (%s)", line, kernel);
}

void print_notification(json_t *notification, bool json)
{
	const char *method = text_of(notification, "method");
	json_t *params = json_object_get(notification, "params");
	autofree char *text = printable(text_of(params, "text"), false);
	if (strcmp(method, "progress") == 0)
		fprintf(stderr, "cudaliv: %s\n", text);
	else if (json)
		print_json_line(params);
	else if (strcmp(method, "probe.record") == 0)
		print_record(params);
	else if (strcmp(method, "probe.dropped") == 0)
		print_line("patch %lld dropped %lld record%s, since its buffer was full",
			   int_of(params, "patch"), int_of(params, "dropped"),
			   plural((size_t)int_of(params, "dropped")));
	fflush(stdout);
}

void print_trace(json_t *result)
{
	static const char *const reasons[][2] = { { "reverted", "; the probes are gone" },
						  { "target_gone", "; the target is gone" },
						  { "daemon_stopped",
						    "; the daemon has stopped" } };
	const char *reason = "";
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		if (strcmp(text_of(result, "end"), reasons[i][0]) == 0)
			reason = reasons[i][1];
	fprintf(stderr, "cudaliv: %lld record%s, %lld dropped%s\n", int_of(result, "records"),
		plural((size_t)int_of(result, "records")), int_of(result, "dropped"), reason);
}
