/* A backend that holds the tests' cubin in memory, with every function loaded. */
#pragma once

#include "engine/program.h"

struct memory_backend {
	struct backend backend;
	struct module_info module;
	struct bytes plain, relocated;
	uint8_t *resident; /* laid out like the image */
	bool refuses;	   /* the next commit */
	struct span keep_out;
	size_t keep_out_count;
};

/* The program owns the backend, and has begun a command. */
struct memory_backend *memory_program(struct program *program);
