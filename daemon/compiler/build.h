/* A file of new code, and the cubins that are made from it as they are asked for. */
#pragma once

#include "compiler/flags.h"
#include "cubin/object.h"

enum { ARCH_LIST_SIZE = 128 };

/* How to compile a build. A build that is a cubin already is used unchanged. */
struct variant {
	uint32_t arch;
	enum specificity specific;
	bool separate;	      /* as in struct cubin */
	bool portable;	      /* use no constant bank that a linker would have to move */
	bool tabled;	      /* function pointers use a table, as in a multi-kernel module */
	bool by_nvrtc;	      /* as in struct cubin */
	uint32_t registers;   /* the register limit, or 0 for none */
	const char *instance; /* a line of C++ to add, or NULL */
	char arch_list[ARCH_LIST_SIZE]; /* __CUDA_ARCH_LIST__ of the resident code; "" if unknown */
};

struct product {
	struct variant variant;
	char *ptx; /* as the file or the compiler gave it */
	struct object object;
	struct object unlinked; /* the cubin before nvlink, if the product needed linking */
};

enum build_kind { BUILD_SOURCE, BUILD_PTX, BUILD_CUBIN, BUILD_BUNDLE };

struct build {
	char *path;
	enum build_kind kind;
	struct bytes content; /* text is decoded; a bundle has none */
	/* The parts of a bundle, which the linker finds and compiles in its place. */
	struct bundle *bundle;
	void (*free_bundle)(struct bundle *);
	/* What the linker has read of a source's kernels, or NULL. */
	struct known_heads *heads;
	void (*free_heads)(struct known_heads *);
	struct flags flags;
	struct product **products;
	size_t product_count;
	const char *compiler; /* the compiler that made the first product */
	double compile_ms;
};

/*
 * Reads the file into a build that is all zero apart from its flags. Call build_free() after an
 * error too.
 */
struct error *build_read(struct build *build, const char *path);

/* Like build_read(), but takes ownership of `content` instead of reading the file. */
struct error *build_take(struct build *build, const char *path, struct bytes *content);
void build_free(struct build *build);

/* The build owns both results. For a cubin, build_ptx() sets *ret to NULL. */
struct error *build_ptx(struct build *build, const struct variant *variant, const char **ret);
struct error *build_product(struct build *build, const struct variant *variant,
			    const struct product **ret);

/* Adds the mangled names of the kernels, or of the device functions, that the build defines. */
struct error *build_names(struct build *build, const struct variant *variant, enum symbol_kind kind,
			  struct words *ret);
