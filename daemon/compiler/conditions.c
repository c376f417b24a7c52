#include "compiler/conditions.h"

#include <ctype.h>
#include <search.h>
#include <unistd.h>

#include "base/file.h"
#include "compiler/includes.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Macros on which both compilers agree. A source that tests __CUDACC_RTC__ was written for both. */
static const char agreed[] =
	"__CUDACC_RTC__ __CUDACC__ __CUDACC_VER_* __CUDACC_RDC__ __CUDACC_DEBUG__ __CUDA_ARCH* "
	"__CUDA_NO_* __cplusplus _WIN* _MSC_* __APPLE__ __HIP* __INTELLISENSE__ __CUDA__";

/* Macros of the C library, which NVRTC lacks. Sources often define them where they are missing. */
static const char of_library[] =
	"__has_* M_PI* M_E M_SQRT* M_LN* M_LOG* M_1_PI M_2_* INFINITY NAN HUGE_VAL* "
	"INT_M* UINT_MAX LONG_M* LLONG_M* ULONG_MAX ULLONG_MAX CHAR_* SIZE_MAX "
	"INT8_* INT16_* INT32_* INT64_* UINT8_* UINT16_* UINT32_* UINT64_* "
	"INTPTR_* UINTPTR_* BYTE_ORDER CUDA_VERSION";

struct scan {
	struct words tested; /* names that only a compiler, or the source itself, may define */
	void *defined;
	char *found;
};

static void scan_free(struct scan *scan)
{
	words_free(&scan->tested);
	tdestroy(scan->defined, free);
}

static bool is_reserved(const char *name)
{
	return name[0] == '_' && (name[1] == '_' || isupper((uint8_t)name[1]));
}

static void note_definition(struct scan *scan, const char *text)
{
	char *name = xstrndup(text, strspn(text, NAME_CHARACTERS));
	if (!is_reserved(name) ||
	    *(char **)tsearch(name, &scan->defined, (__compar_fn_t)strcmp) != name)
		free(name);
}

/* Records the macros that a condition tests, up to the end of the line and across continuations. */
static const char *note_tests(struct scan *scan, const char *at)
{
	for (size_t length; *at && *at != '\n'; at += length) {
		length = strspn(at, NAME_CHARACTERS);
		autofree char *name = xstrndup(at, length);
		if (!scan->found && flag_is_among(name, of_library))
			scan->found = xstrdup(name);
		if (is_reserved(name) && !flag_is_among(name, agreed))
			words_add(&scan->tested, "%s", name);
		if (!length)
			length = *at == '\\' ? 1 + strspn(at + 1, "\r\n") : 1;
	}
	return at;
}

static void scan_text(struct scan *scan, const char *at)
{
	for (; *(at += strspn(at, " \t\r\n")); at += strcspn(at, "\n")) {
		if (*at != '#')
			continue;
		at += 1 + strspn(at + 1, " \t");
		const char *rest = at + strspn(at, NAME_CHARACTERS);
		if (starts_with(at, "define"))
			note_definition(scan, rest + strspn(rest, " \t"));
		else if (starts_with(at, "if") || starts_with(at, "elif"))
			at = note_tests(scan, rest);
	}
}

static bool is_toolkits(const char *folder)
{
	autofree char *runtime = path_under(folder, "cuda_runtime.h");
	autofree char *library = path_under(folder, "cuda/std");
	return access(runtime, F_OK) == 0 || access(library, F_OK) == 0;
}

char *find_compiler_macro(const char *path, const char *text, const struct flags *flags)
{
	CLEANUP(scan_free) struct scan scan = { 0 };
	CLEANUP(words_free) struct words folders = { 0 };
	CLEANUP(words_free) struct words files = { 0 };
	autofree char *from_flags = flags_as_source(flags);
	scan_text(&scan, from_flags);
	scan_text(&scan, text);
	for (size_t i = 0; i < flags->folders.count; i++)
		if (!is_toolkits(flags->folders.items[i]))
			words_add(&folders, "%s", flags->folders.items[i]);
	includes_list(path, &flags->included, &folders, &files);
	for (size_t i = 1; i < files.count && !scan.found; i++) {
		autofree char *header = NULL;
		free(file_read_text(files.items[i], LARGEST_INPUT, &header));
		scan_text(&scan, header ? header : "");
	}
	for (size_t i = 0; i < scan.tested.count && !scan.found; i++)
		if (!tfind(scan.tested.items[i], &scan.defined, (__compar_fn_t)strcmp))
			scan.found = xstrdup(scan.tested.items[i]);
	return scan.found;
}
