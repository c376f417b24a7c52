#include "client/commands/top.h"

#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/commands/actions.h"
#include "client/print/print.h"
#include "client/rpc/daemon.h"

enum { LINES_AROUND = 6, SHORTEST_NAME = 20 };

struct screen {
	size_t rows;
	int columns;
};

static const struct screen endless = { SIZE_MAX, INT_MAX };

struct error *prepare_top(struct invocation *invocation)
{
	json_t *match = NULL;
	if (invocation->operand_count)
		return error_new(ERR_INVALID_PARAMS, "'%s' is one argument too many",
				 *invocation->operands);
	if (json_object_get(invocation->params, "trace"))
		TRY(make_absolute(invocation, "trace"));
	if (!invocation_local(invocation, "match"))
		return NULL;
	if (json_object_get(invocation->params, "pid"))
		return error_new(ERR_INVALID_PARAMS, "give either a pid or --match");
	TRY(argument_string(invocation_local(invocation, "match"), &match));
	json_object_set_new(invocation->params, "match", match);
	json_object_del(invocation->local, "match");
	return NULL;
}

/* Prints the line, and then as much of the kernel's name as fits. */
static void print_named(const char *line, json_t *kernel, struct screen screen)
{
	const char *name = text_of(kernel, "short");
	int room = MAX(screen.columns - (int)strlen(line) - 1, SHORTEST_NAME);
	bool is_cut = strlen(name) > (size_t)room;
	print_line("%s %.*s%s", line, is_cut ? room - 2 : room, name, is_cut ? ".." : "");
}

static char *text_of_cell(json_t *kernel, const char *name, double scale, int decimals)
{
	return json_is_number(json_object_get(kernel, name))
		       ? xasprintf("%.*f", decimals, number_of(kernel, name) * scale)
		       : xstrdup("-");
}

static void print_kernel(json_t *kernel, struct screen screen)
{
	static const struct {
		const char *name;
		int width, decimals;
		double scale;
	} cells[] = { { "share", 5, 1, 100 },	  { "per_second", 8, 0, 1 },
		      { "median_us", 8, 1, 1 },	  { "p99_us", 8, 1, 1 },
		      { "grid_size", 9 },	  { "block_size", 6 },
		      { "registers", 4, 0, 1 },	  { "shared", 6, 0, 1 },
		      { "occupancy", 4, 0, 100 }, { "patch", 5, 0, 1 } };
	autofree char *line = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
		autofree char *text = cells[i].scale > 0
					      ? text_of_cell(kernel, cells[i].name, cells[i].scale,
							     cells[i].decimals)
					      : text_of_index(kernel, cells[i].name, "x");
		append_text(&line, "%*s ", cells[i].width, *text ? text : "-");
	}
	append_text(&line, "%-14s", *text_of(kernel, "address") ? text_of(kernel, "address") : "-");
	print_named(line, kernel, screen);
}

static void print_summary(json_t *result)
{
	autofree char *idle = text_of_cell(result, "idle", 100, 0);
	size_t count = json_array_size(json_object_get(result, "kernels"));
	if (!count)
		print_line("process %lld launched no kernel in %.1f s", int_of(result, "pid"),
			   number_of(result, "window_ms") / 1000);
	else
		print_line("process %lld: %zu kernel%s in %.1f s, GPU idle %s%%, times by %s",
			   int_of(result, "pid"), count, plural(count),
			   number_of(result, "window_ms") / 1000, idle, text_of(result, "source"));
}

static void print_process(json_t *result, struct screen screen)
{
	json_t *kernel;
	size_t count = json_array_size(json_object_get(result, "kernels"));
	print_summary(result);
	if (count)
		print_line("%5s %8s %8s %8s %9s %6s %4s %6s %4s %5s %-14s %s", "TIME%", "PER S",
			   "MEDIAN", "P99 US", "GRID", "BLOCK", "REGS", "SHARED", "OCC%", "PATCH",
			   "ADDRESS", "KERNEL");
	FOR_EACH (kernel, result, "kernels")
		if (kernel_index < screen.rows)
			print_kernel(kernel, screen);
	if (count > screen.rows)
		print_line("and %zu more; cudaliv top --for 2s lists all", count - screen.rows);
}

/*
 * Merges the processes' kernels into an object that is keyed by kernel name. Each row has "short",
 * the kernel's milliseconds of GPU time a second under each process's index, and their sum as
 * "all".
 */
static json_t *merge_ranks(json_t *result)
{
	json_t *merged = json_object(), *process, *kernel;
	FOR_EACH (process, result, "processes") {
		autofree char *column = xasprintf("%zu", process_index);
		FOR_EACH (kernel, json_object_get(process, "result"), "kernels") {
			json_t *row = json_object_get(merged, text_of(kernel, "name"));
			double busy = number_of(kernel, "mean_us") *
				      number_of(kernel, "per_second") / 1000;
			if (!row)
				json_object_set_new(
					merged, text_of(kernel, "name"),
					row = json_pack("{ss}", "short", text_of(kernel, "short")));
			json_object_set_new(row, column, json_real(number_of(row, column) + busy));
			json_object_set_new(row, "all", json_real(number_of(row, "all") + busy));
		}
	}
	return merged;
}

static int compare_busy(const void *one, const void *other)
{
	double a = number_of(*(json_t *const *)one, "all"),
	       b = number_of(*(json_t *const *)other, "all");
	return (a < b) - (a > b);
}

static void print_ranks(json_t *result, struct screen screen)
{
	autojson json_t *merged = merge_ranks(result);
	autofree json_t **rows = NULL;
	autofree char *heading = NULL;
	size_t count = 0;
	const char *name;
	json_t *process, *row;
	FOR_EACH (process, result, "processes") {
		json_t *own = json_object_get(process, "result");
		if (json_is_object(own))
			print_summary(own);
		else
			print_line("process %lld: %s", int_of(process, "pid"),
				   text_of(json_object_get(process, "error"), "message"));
		print_warnings(own);
		append_text(&heading, "%8lld ", int_of(process, "pid"));
	}
	json_object_foreach (merged, name, row)
		*APPEND(rows, count) = row;
	if (!count)
		return;
	qsort(rows, count, sizeof(json_t *), compare_busy);
	print_line("%s KERNEL, with its milliseconds of GPU time a second in each process",
		   heading);
	for (size_t i = 0; i < MIN(count, screen.rows); i++) {
		autofree char *line = xstrdup("");
		FOR_EACH (process, result, "processes") {
			autofree char *column = xasprintf("%zu", process_index);
			autofree char *text = text_of_cell(rows[i], column, 1, 1);
			append_text(&line, "%8s ", text);
		}
		print_named(line, rows[i], screen);
	}
}

static void print_on(json_t *result, struct screen screen)
{
	(json_object_get(result, "processes") ? print_ranks : print_process)(result, screen);
}

void print_top(json_t *result)
{
	print_on(result, endless);
}

static struct screen measure_screen(void)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_row > LINES_AROUND
		       ? (struct screen){ size.ws_row - LINES_AROUND, size.ws_col }
		       : endless;
}

struct error *run_top(struct invocation *invocation, json_t **result)
{
	json_t *params = invocation->params;
	enum method_id method = json_object_get(params, "match") ? METHOD_group_top : METHOD_top;
	if (invocation->json || !isatty(STDOUT_FILENO) || json_object_get(params, "duration_ms") ||
	    json_object_get(params, "trace"))
		return daemon_call(invocation, method, params, result);
	for (;;) {
		autojson json_t *window = NULL;
		TRY(daemon_call(invocation, method, params, &window));
		fputs("\033[H\033[J", stdout);
		print_on(window, measure_screen());
		print_warnings(window);
	}
}
