/*
 * cudalive-nvrtc LIBRARY NAME OPTION...: compiles the source on descriptor 3 to PTX. It is a
 * process of its own so that the compiler's memory and crashes are not the daemon's. With LIBRARY
 * alone, it prints that library's release.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

enum { SOURCE_FD = 3 };

struct nvrtc_program;

static void *library;

/* Prints one of the program's texts, which NVRTC gives through a pair of calls. */
static void print(struct nvrtc_program *program, const char *getter, FILE *out)
{
	autofree char *measurer = xasprintf("%sSize", getter);
	int (*measure)(struct nvrtc_program *, size_t *) = dlsym(library, measurer);
	int (*get)(struct nvrtc_program *, char *) = dlsym(library, getter);
	size_t size = 0;
	if (!measure || !get || measure(program, &size))
		return;
	autofree char *text = xcalloc(size + 1, 1);
	get(program, text);
	fputs(text, out);
}

/* Returns NVRTC's release, such as 1209 for 12.9, or 0 if it is unknown. */
static int release(void)
{
	int (*version)(int *, int *) = dlsym(library, "nvrtcVersion");
	int major = 0, minor = 0;
	return version && !version(&major, &minor) ? major * 100 + minor : 0;
}

/* NVRTC looks for libnvrtc-builtins only on the loader's path, which lacks pip's folders. */
static void load_builtins(const char *path)
{
	autofree char *copy = xstrdup(path);
	autofree char *builtins = xasprintf("%s/libnvrtc-builtins.so.%d.%d", dirname(copy),
					    release() / 100, release() % 100);
	dlopen(builtins, RTLD_LAZY);
}

/*
 * NVRTC has no C library, so these headers are stubs. What kernels use of them is built into NVRTC,
 * or is defined in header_texts.
 */
#define INTEGERS                                                                                   \
	"#pragma once\n"                                                                           \
	"typedef signed char int8_t; typedef short int16_t; typedef int int32_t;"                  \
	"typedef long int64_t; typedef unsigned char uint8_t; typedef unsigned short uint16_t;"    \
	"typedef unsigned uint32_t; typedef unsigned long uint64_t; typedef long intptr_t;"        \
	"typedef unsigned long uintptr_t;\n"
static const char *const header_names[] = { "stdint.h", "cstdint", "stdio.h", "cstdio",
					    "assert.h", "cassert", "math.h",  "cmath" };
static const char *const header_texts[] = { INTEGERS, "#include <stdint.h>\n", "", "", "", "", "",
					    "" };

int main(int argc, char **argv)
{
	CLEANUP(bytes_free) struct bytes source = { 0 };
	lseek(SOURCE_FD, 0, SEEK_SET);
	autofree struct error *err = file_read_fd(SOURCE_FD, "the source", SIZE_MAX, &source);
	if (argc < 2 || err) {
		fputs("cudalive-nvrtc is started by cudalived; run cudaliv instead\n", stderr);
		return EXIT_USAGE;
	}
	library = dlopen(argv[1], RTLD_LAZY);
	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		return EXIT_FAILED;
	}
	if (argc == 2) {
		printf("release %d.%d\n", release() / 100, release() % 100);
		_Exit(fflush(stdout) || !release() ? EXIT_FAILED : EXIT_DONE);
	}
	load_builtins(argv[1]);
	int (*create)(struct nvrtc_program **, const void *, const char *, int, const char *const *,
		      const char *const *) = dlsym(library, "nvrtcCreateProgram");
	int (*compile)(struct nvrtc_program *, int, char **) =
		dlsym(library, "nvrtcCompileProgram");
	struct nvrtc_program *program;
	if (!create || !compile ||
	    create(&program, source.data, argv[2], ARRAY_SIZE(header_names), header_texts,
		   header_names))
		_Exit(EXIT_FAILED);
	/* NVRTC's cache would start the driver, which takes longer than most compilations. */
	int first = release() >= 1209 ? 2 : 3;
	argv[2] = (char *)"--no-cache";
	int failure = compile(program, argc - first, argv + first);
	print(program, "nvrtcGetProgramLog", stderr);
	if (!failure)
		print(program, "nvrtcGetPTX", stdout);
	/* _Exit() skips the compiler's slow teardown. */
	_Exit(fflush(stdout) || failure ? EXIT_FAILED : EXIT_DONE);
}
