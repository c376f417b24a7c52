/* One outermost declaration of a C++ file. */
#pragma once

#include "compiler/tokens.h"

struct ids {
	uint32_t *items;
	size_t count;
};

static inline void ids_add(struct ids *ids, size_t id)
{
	*APPEND(ids->items, ids->count) = (uint32_t)id;
}

enum declaration_kind {
	/*
	 * A constant, a type, or a function for both host and device. Also a branch of an #if, or a
	 * namespace.
	 */
	DECLARATION_SHARED,
	DECLARATION_MACRO,
	DECLARATION_HOST,     /* code that only the CPU runs */
	DECLARATION_VARIABLE, /* a variable that host code can assign to */
	DECLARATION_LAUNCH,   /* NAME<<<...>>>(...), which is no part of the function around it */
	/* A kernel, or a __device__ function, member or lambda. It is no part of what is around it.
	 */
	DECLARATION_DEVICE,
};

struct declaration {
	enum declaration_kind kind;
	uint32_t file, line;
	uint32_t name;	 /* the name to show, or 0; for a launch, the name that it calls */
	uint32_t parent; /* if `nested`, the index of the enclosing declaration */
	uint64_t digest; /* of its tokens and its place among namespaces and #ifs */
	struct ids defines, mentions;
	bool nested, is_kernel, is_type;
	bool defines_device_code;    /* a kernel or a function for the GPU, with its body */
	bool may_define_kernel;	     /* the kernel may have any of the names in `mentions` */
	bool is_constant, is_extern; /* is_constant excludes templates and members */
	bool after_includes;	     /* no #include follows it in its file */
	bool no_results;   /* a void function that shows no way to hand a value to its caller */
	bool other_launch; /* it contains a launch that did not become a DECLARATION_LAUNCH */
};
