/* Prints captures, and the results of running new code on a capture. */
#include "client/print/print.h"

static const char *word_for(const char *verdict)
{
	return !strcmp(verdict, "within_tolerance") ? "within tolerance" : verdict;
}

static char *text_of_size(json_t *object, const char *name)
{
	enum { MIB = 1 << 20 };
	long long size = int_of(object, name);
	return size < MIB ? xasprintf("%lld byte%s", size, plural((size_t)size))
			  : xasprintf("%.1f MiB", (double)size / MIB);
}

static char *text_of_launch(json_t *launch)
{
	autofree char *grid = text_of_index(launch, "grid_size", " x "),
		      *block = text_of_index(launch, "block_size", " x ");
	autofree char *size = text_of_size(launch, "bytes");
	return xasprintf("grid %s, block %s, %s", grid, block, size);
}

static void append_error(char **line, json_t *difference, const char *name)
{
	json_t *error = json_object_get(difference, name);
	if (json_is_string(error))
		append_text(line, ", by up to %s", json_string_value(error));
	else if (json_is_number(error))
		append_text(line, ", by up to %.3g", json_number_value(error));
}

static char *text_of_difference(json_t *difference)
{
	long long count = int_of(difference, "count");
	bool is_bytes = !strcmp(text_of(difference, "type"), "x8");
	char *line = xasprintf("%lld %s%s%s of %s differ%s", count,
			       is_bytes ? "" : text_of(difference, "type"),
			       is_bytes ? "byte" : " value", plural((size_t)count),
			       text_of(difference, "title"), count == 1 ? "s" : "");
	append_error(&line, difference, "largest_error");
	return line;
}

static void print_difference(json_t *difference)
{
	autofree char *line = text_of_difference(difference),
		      *got = text_of_value(json_object_get(difference, "got")),
		      *expected = text_of_value(json_object_get(difference, "expected"));
	long long beyond = int_of(difference, "beyond_tolerance");
	if (beyond && beyond < int_of(difference, "count"))
		append_text(&line, "; %lld beyond the tolerance", beyond);
	print_line("  %s", line);
	autofree char *own = xasprintf("the old kernel differs from itself in %lld",
				       int_of(difference, "own_count"));
	if (int_of(difference, "own_count"))
		append_error(&own, difference, "own_error");
	print_line("    first at index %lld: %s in place of %s; %s", int_of(difference, "first"),
		   got, expected, own);
}

static void print_fault(json_t *fault)
{
	autofree char *block = text_of_index(fault, "block", ","),
		      *thread = text_of_index(fault, "thread", ",");
	json_t *line;
	print_line("  %s%s%s", text_of(fault, "cause"),
		   *text_of(fault, "address") ? ", for the address " : "",
		   text_of(fault, "address"));
	if (*text_of(fault, "text"))
		print_line("  by +%s  %s", text_of(fault, "offset"), text_of(fault, "text"));
	FOR_EACH (line, fault, "chain")
		print_line("  %s %s", line_index ? "inlined at" : "at", json_string_value(line));
	if (*block)
		print_line("  in block %s%s%s", block, *thread ? ", thread " : "", thread);
}

static void print_speed(const char *cache, json_t *speed)
{
	const char *verdict = text_of(speed, "verdict");
	if (json_is_object(speed))
		print_line("  %s L2: %.2f us against %.2f, %.3f times as long (%.3f to %.3f), %s",
			   cache, number_of(speed, "new_us"), number_of(speed, "old_us"),
			   number_of(speed, "ratio"), number_of(speed, "low"),
			   number_of(speed, "high"),
			   strcmp(verdict, "noise") != 0 ? verdict : "equal within the noise");
}

static void print_trial(json_t *trial)
{
	json_t *launch = json_object_get(trial, "launch"), *difference;
	if (!json_is_object(launch)) {
		print_line("%s was not tried: %s", text_of(trial, "kernel"),
			   text_of(trial, "reason"));
		return;
	}
	autofree char *shape = text_of_launch(launch);
	print_line("%s: %s  (%s)", text_of(trial, "kernel"), word_for(text_of(trial, "verdict")),
		   shape);
	if (json_is_object(json_object_get(trial, "fault")))
		print_fault(json_object_get(trial, "fault"));
	FOR_EACH (difference, trial, "differences")
		print_difference(difference);
	print_speed("cold", json_object_get(trial, "cold"));
	print_speed("warm", json_object_get(trial, "warm"));
}

static char *text_of_settings(json_t *settings)
{
	char *text = NULL;
	const char *name;
	json_t *value;
	json_object_foreach (settings, name, value)
		append_text(&text, "%s%s=%s", text ? " " : "", name, json_string_value(value));
	return text ? text : xstrdup("");
}

static void print_row(json_t *row, int width, bool is_best)
{
	autofree char *settings = text_of_settings(json_object_get(row, "settings"));
	json_t *trial, *warm = NULL, *cold = NULL;
	FOR_EACH (trial, row, "trials") {
		if (warm || !json_is_object(json_object_get(trial, "warm")))
			continue;
		warm = json_object_get(trial, "warm");
		cold = json_object_get(trial, "cold");
	}
	const char *verdict = word_for(text_of(row, "verdict"));
	if (warm)
		print_line("%-*s  %-16s  %9.2f  %6.3f  %9.2f  %6.3f%s", width, settings, verdict,
			   number_of(warm, "new_us"), number_of(warm, "ratio"),
			   number_of(cold, "new_us"), number_of(cold, "ratio"),
			   is_best ? "  best" : "");
	else
		print_line("%-*s  %s", width, settings,
			   *text_of(row, "error") ? text_of(row, "error") : verdict);
}

static void print_table(json_t *result)
{
	int width = (int)strlen("SETTINGS");
	json_t *row;
	FOR_EACH (row, result, "sweep") {
		autofree char *settings = text_of_settings(json_object_get(row, "settings"));
		width = MAX(width, (int)strlen(settings));
	}
	print_line("%-*s  %-16s  %9s  %6s  %9s  %6s", width, "SETTINGS", "VERDICT", "WARM US",
		   "RATIO", "COLD US", "RATIO");
	FOR_EACH (row, result, "sweep")
		print_row(row, width,
			  json_equal(json_object_get(row, "settings"),
				     json_object_get(result, "best")));
}

void print_try(json_t *result)
{
	json_t *trial;
	if (json_is_array(json_object_get(result, "sweep")))
		print_table(result);
	FOR_EACH (trial, result, "trials")
		print_trial(trial);
	if (json_is_object(json_object_get(result, "comparison")))
		print_comparison(json_object_get(result, "comparison"));
	if (bool_of(result, "applied"))
		print_replacements(result);
}

void print_checks(json_t *result)
{
	json_t *check;
	FOR_EACH (check, result, "checks") {
		json_t *warm = json_object_get(check, "warm"),
		       *difference = json_array_get(json_object_get(check, "differences"), 0);
		if (!json_is_object(warm)) {
			print_line("%s was not checked: %s", text_of(check, "kernel"),
				   text_of(check, "reason"));
			continue;
		}
		autofree char *results =
			difference ? text_of_difference(difference) : xstrdup("the same results");
		print_line("%s was checked: %s; %.2f times as long%s%s", text_of(check, "kernel"),
			   results, number_of(warm, "ratio"),
			   bool_of(check, "trusted") ? "" : "; but ", text_of(check, "reason"));
	}
}

void print_captures(json_t *result)
{
	json_t *capture;
	FOR_EACH (capture, result, "captures") {
		autofree char *launch = text_of_launch(capture);
		autofree char *size = text_of_size(capture, "file_size");
		print_line("wrote %s, %s: a trusted capture of %s  (%s)", text_of(capture, "path"),
			   size, text_of(capture, "kernel"), launch);
	}
}
