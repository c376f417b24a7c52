/* Results about code and patches. */
#include "client/print/print.h"

enum { LINE_BYTES = 16 };

static void print_functions(json_t *result)
{
	json_t *item;
	print_line("%-14s %-14s %-8s %s", "ADDRESS", "POINTER", "STATE", "FUNCTION");
	FOR_EACH (item, result, "functions")
		print_line("%-14s %-14s %-8s %s%s%s",
			   *text_of(item, "address") ? text_of(item, "address") : "-",
			   *text_of(item, "pointer") ? text_of(item, "pointer") : "-",
			   int_of(item, "patch")       ? "replaced"
			   : *text_of(item, "address") ? "loaded"
						       : "unloaded",
			   text_of(item, "name"), *text_of(item, "kernel") ? " in " : "",
			   text_of(item, "kernel"));
}

void print_kernels(json_t *result)
{
	json_t *kernel;
	if (json_is_array(json_object_get(result, "functions"))) {
		print_functions(result);
		return;
	}
	if (!json_array_size(json_object_get(result, "kernels"))) {
		print_line("no%s kernel matches", int_of(result, "hidden") ? " loaded" : "");
	} else {
		print_line("%-14s %7s %4s %10s  %-10s %s", "ADDRESS", "SIZE", "REGS", "LAUNCHES",
			   "STATE", "NAME");
	}
	FOR_EACH (kernel, result, "kernels") {
		bool loaded = bool_of(kernel, "loaded");
		autofree char *launches = json_is_integer(json_object_get(kernel, "launches"))
						  ? xasprintf("%lld", int_of(kernel, "launches"))
						  : xstrdup("-");
		print_line("%-14s %7lld %4lld %10s  %-10s %s",
			   loaded ? text_of(kernel, "address") : "-", int_of(kernel, "size"),
			   int_of(kernel, "registers"), launches,
			   bool_of(kernel, "patched") ? "patched"
			   : loaded		      ? "loaded"
						      : "not loaded",
			   text_of(kernel, "name"));
		json_t *new = json_object_get(kernel, "redirect");
		if (json_is_object(new))
			print_line("%-14s %7lld %4lld %10s  patch %-4lld   redirected to %s",
				   text_of(new, "address"), int_of(new, "size"),
				   int_of(new, "registers"), "", int_of(new, "patch"),
				   text_of(new, "name"));
	}
	if (int_of(result, "hidden"))
		print_line("%lld more not loaded yet; --all lists every kernel",
			   int_of(result, "hidden"));
}

void print_kernel_names(json_t *result)
{
	json_t *kernel;
	autojson json_t *uses = json_object();
	FOR_EACH (kernel, result, "kernels") {
		const char *name = text_of(kernel, "short");
		json_object_set_new(uses, name, json_integer(int_of(uses, name) + 1));
	}
	FOR_EACH (kernel, result, "kernels")
		print_line("%s", text_of(kernel, int_of(uses, text_of(kernel, "short")) == 1
							 ? "short"
							 : "mangled"));
}

static unsigned long long offset_of(json_t *place)
{
	return strtoull(text_of(place, "offset"), NULL, 16);
}

/* Prints a line for each instruction, in a form that write accepts. */
void print_read(json_t *result)
{
	unsigned long long offset = offset_of(result);
	const char *hex = text_of(result, "bytes");
	for (size_t left = strlen(hex) / 2, count; left; left -= count) {
		count = MIN(left, LINE_BYTES - offset % LINE_BYTES);
		print_line("+0x%04llx  %.*s", offset, (int)(2 * count), hex);
		hex += 2 * count;
		offset += count;
	}
}

char *text_of_wait(json_t *patch)
{
	json_t *wait = json_object_get(patch, "wait"), *kernel;
	autofree char *kernels = xstrdup("");
	FOR_EACH (kernel, wait, "kernels")
		append_text(&kernels, "%s%s", *kernels ? ", " : "", json_string_value(kernel));
	if (!*text_of(wait, "source"))
		return xasprintf("to edit %s", kernels);
	return xasprintf("to replace %s from %s%s%s", kernels, text_of(wait, "source"),
			 *text_of(patch, "shape") ? ", with " : "", text_of(patch, "shape"));
}

static void print_waiting(json_t *patch)
{
	json_t *failure;
	autofree char *text = text_of_wait(patch);
	print_line("patch %lld waiting: %s", int_of(patch, "id"), text);
	FOR_EACH (failure, json_object_get(patch, "wait"), "failures")
		print_line("  %s", json_string_value(failure));
}

static void print_patch(json_t *patch)
{
	json_t *range, *replacement = json_object_get(patch, "replacement");
	autofree char *parent = int_of(patch, "parent") ? xasprintf("; bound by patch %lld",
								    int_of(patch, "parent"))
							: xstrdup("");
	if (json_is_object(json_object_get(patch, "wait"))) {
		print_waiting(patch);
		return;
	}
	if (json_is_object(replacement)) {
		autofree char *notes = xstrdup("");
		if (*text_of(patch, "shape"))
			append_text(&notes, ", with %s", text_of(patch, "shape"));
		if (json_is_integer(json_object_get(patch, "launches")))
			append_text(&notes, "; %lld launch%s ran it", int_of(patch, "launches"),
				    int_of(patch, "launches") == 1 ? "" : "es");
		print_line("patch %lld %s: replaced %s from %s%s%s", int_of(patch, "id"),
			   text_of(patch, "state"), text_of(replacement, "name"),
			   text_of(replacement, "source"), notes, parent);
		if (int_of(patch, "missed"))
			print_line("  %lld ran the old kernel, the latest since %s",
				   int_of(patch, "missed"), text_of(patch, "miss"));
		return;
	}
	if (json_is_object(json_object_get(patch, "probe"))) {
		autofree char *kind = text_of_probe(json_object_get(patch, "probe"));
		range = json_array_get(json_object_get(patch, "ranges"), 0);
		print_line("patch %lld %s: probe at %s+%s, %s", int_of(patch, "id"),
			   text_of(patch, "state"), text_of(range, "kernel"),
			   text_of(range, "offset"), kind);
		return;
	}
	FOR_EACH (range, patch, "ranges") {
		size_t count = strlen(text_of(range, "after")) / 2 / LINE_BYTES;
		print_line("patch %lld %s: %zu instruction%s at %s+%s%s%s%s", int_of(patch, "id"),
			   bool_of(range, "gone") ? "gone" : text_of(patch, "state"), count,
			   plural(count), text_of(range, "kernel"), text_of(range, "offset"),
			   *text_of(range, "annex") ? ", with inserted lines at " : "",
			   text_of(range, "annex"), parent);
	}
}

void print_change(json_t *result)
{
	json_t *patch;
	if (json_is_object(json_object_get(result, "patch")))
		print_patch(json_object_get(result, "patch"));
	else if (!json_array_size(json_object_get(result, "replacements")) &&
		 !json_array_size(json_object_get(result, "waiting")) &&
		 !*text_of(result, "host_change"))
		print_line(has_left_out(result) ? "nothing was replaced"
						: "no change: the code is like that already");
	FOR_EACH (patch, result, "waiting")
		print_waiting(patch);
	print_checks(result);
	print_replacements(result);
}

void print_flush(json_t *result)
{
	print_line("flushed by %s in %.2f ms", text_of(result, "method"),
		   json_number_value(json_object_get(result, "elapsed_ms")));
}

void print_patches(json_t *result)
{
	json_t *patch;
	if (!json_array_size(json_object_get(result, "patches")))
		print_line("no patches are on record");
	FOR_EACH (patch, result, "patches")
		print_patch(patch);
}

void print_diff(json_t *result)
{
	json_t *item;
	if (!json_array_size(json_object_get(result, "differences")))
		print_line(
			json_array_size(json_object_get(result, "warnings"))
				? "apart from the warnings, the resident code is as it was loaded"
				: "the resident code is as it was loaded");
	FOR_EACH (item, result, "differences") {
		autofree char *cause = int_of(item, "patch")
					       ? xasprintf("patch %lld", int_of(item, "patch"))
					       : xstrdup("no known patch");
		print_line("%s+%s (%s)", text_of(item, "kernel"), text_of(item, "offset"), cause);
		print_line("- %s", text_of(item, "original"));
		print_line("+ %s", text_of(item, "resident"));
	}
}

void print_revert(json_t *result)
{
	json_t *id;
	if (!json_array_size(json_object_get(result, "reverted")) &&
	    !json_array_size(json_object_get(result, "gone")))
		print_line("no patches to revert are on record; cudaliv diff compares the code "
			   "itself");
	FOR_EACH (id, result, "reverted")
		print_line("patch %lld reverted", json_integer_value(id));
	FOR_EACH (id, result, "gone")
		print_line("patch %lld forgotten: its code had gone", json_integer_value(id));
}
