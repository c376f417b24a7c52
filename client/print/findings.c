/* Results about a NaN and about a fault. */
#include "base/error.h"
#include "client/print/print.h"

static void print_source(json_t *place)
{
	json_t *line;
	FOR_EACH (line, place, "chain")
		print_line("  %s %s", line_index ? "inlined at" : "at", json_string_value(line));
}

static void print_instruction(const char *title, json_t *place)
{
	if (!json_is_object(place))
		return;
	autofree char *patch = int_of(place, "patch")
				       ? xasprintf("  (patch %lld)", int_of(place, "patch"))
				       : xstrdup("");
	if (*text_of(place, "offset"))
		print_line("%s +%s  %s%s", title, text_of(place, "offset"), text_of(place, "text"),
			   patch);
	else
		print_line("%s %s, in the driver's own code", title, text_of(place, "address"));
	print_source(place);
}

static void append_values(char **line, const char *lead, json_t *step, const char *name)
{
	json_t *item;
	FOR_EACH (item, step, name) {
		autofree char *value = text_of_value(json_object_get(item, "value"));
		append_text(line, "%s%s = %s", item_index ? ", " : lead, text_of(item, "name"),
			    value);
	}
}

static void print_step(const char *title, json_t *step)
{
	autofree char *block = text_of_index(step, "block", ","),
		      *thread = text_of_index(step, "thread", ",");
	autofree char *line = xasprintf("  in block %s, thread %s", block, thread);
	print_instruction(title, json_object_get(step, "place"));
	append_values(&line, ", with ", step, "operands");
	append_values(&line, ", giving ", step, "result");
	print_line("%s", line);
}

static void print_culprit(json_t *found)
{
	static const char *const causes[][3] = {
		{ "made", "made by", NULL },
		{ "memory", "came in from memory, by",
		  "no watched kernel stored it just before: it is in the data, or a copy or an "
		  "earlier step left it" },
		{ "argument", "came in as an argument or a constant, at", NULL },
		{ "tensor", "came out of",
		  "no thread has all of that instruction's operands: they had a NaN, or an "
		  "infinity that met a zero or its opposite" },
	};
	json_t *kernel = json_object_get(found, "kernel"),
	       *origin = json_object_get(found, "origin"), *launch;
	print_line("it starts in %s, at %s", text_of(kernel, "name"), text_of(kernel, "address"));
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (strcmp(text_of(found, "cause"), causes[i][0]) != 0)
			continue;
		print_step(causes[i][1], origin);
		if (causes[i][2])
			print_line("  %s", causes[i][2]);
	}
	if (bool_of(found, "divides"))
		print_line("  that is a step of a division, and one operand is the divisor's "
			   "reciprocal");
	print_step("stored by", json_object_get(found, "store"));
	if (!json_is_object(origin))
		print_line("the kernel did not do so again, so the instruction is not known; "
			   "cudaliv nan %s watches its instructions from the start",
			   text_of(kernel, "address"));
	FOR_EACH (launch, found, "before")
		print_line("%-24s %s  %s", launch_index ? "" : "the launches before it:",
			   text_of(launch, "address"), text_of(launch, "short"));
}

void print_nan(json_t *result)
{
	const char *end = text_of(result, "end");
	json_t *kernel, *found = json_object_get(result, "found");
	bool is_dry = strcmp(end, "dry_run") == 0;
	if (json_is_object(found))
		print_culprit(found);
	else if (!is_dry)
		print_line("none was stored%s",
			   strcmp(end, "exited") == 0 ? " before the program ended" : "");
	FOR_EACH (kernel, result, "kernels") {
		size_t stores = json_array_size(json_object_get(kernel, "stores"));
		if (is_dry)
			print_line("%5zu store%s in %s", stores, plural(stores),
				   text_of(kernel, "short"));
		if (*text_of(kernel, "gap"))
			print_line("not %swatched: %s at %s: %s", stores ? "wholly " : "",
				   text_of(kernel, "short"), text_of(kernel, "address"),
				   text_of(kernel, "gap"));
	}
}

static void print_allocation(json_t *allocation)
{
	long long offset = int_of(allocation, "offset"), size = int_of(allocation, "size");
	autofree char *line = xasprintf("  %lld bytes %s the allocation of %lld bytes at %s",
					offset < 0	? -offset
					: offset < size ? offset
							: offset - size,
					offset < 0	? "before"
					: offset < size ? "into"
							: "after the end of",
					size, text_of(allocation, "address"));
	json_t *index;
	FOR_EACH (index, allocation, "parameters")
		append_text(&line, "%s%lld", index_index ? ", " : ", which has parameter ",
			    json_integer_value(index));
	print_line("%s", line);
}

void print_catch(json_t *result)
{
	json_t *fault = json_object_get(result, "fault"),
	       *launch = json_object_get(fault, "launch"), *place = json_object_get(fault, "place");
	if (!json_is_object(fault)) {
		print_line("no fault came%s", strcmp(text_of(result, "end"), "exited") == 0
						      ? " before the program ended"
						      : "");
		return;
	}
	autofree char *block = text_of_index(fault, "block", ","),
		      *thread = text_of_index(fault, "thread", ","),
		      *warp = text_of_index(fault, "warp", ",");
	print_line("%s on gpu %lld%s%s", text_of(fault, "cause"), int_of(fault, "device"),
		   *text_of(place, "kernel") ? ", in " : "", text_of(place, "kernel"));
	print_instruction("by", place);
	if (*block)
		print_line("  in block %s, %s %s", block, *thread ? "thread" : "the warp of thread",
			   *thread ? thread : warp);
	if (*text_of(fault, "address") || *text_of(fault, "page"))
		print_line("%s %s",
			   *text_of(fault, "address") ? "the address is"
						      : "the address lies in the page at",
			   text_of(fault, *text_of(fault, "address") ? "address" : "page"));
	if (json_is_object(json_object_get(fault, "allocation")))
		print_allocation(json_object_get(fault, "allocation"));
	if (json_is_object(launch))
		print_launch(launch, "as it faulted");
	if (json_is_array(json_object_get(fault, "parameters")))
		print_parameters(fault);
}
