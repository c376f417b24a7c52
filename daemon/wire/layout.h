/*
 * Where libcuda keeps its lists of contexts, modules and functions, which no call gives out. These
 * offsets are never built in: cudalive-gpu learns them from objects of its own, and proves them on
 * a second set. They hold for every process that has the same build of libcuda.
 */
#pragma once

#include <stdint.h>

enum { LAYOUT_VERSION = 2, MOST_OWNER_MARKS = 8 };

/*
 * An executable graph is a flat list of *bodies*, which are nodes with their present parameters.
 * Its *inner graph* has the template's nodes and edges, without parameters.
 */
struct graph_layout {
	uint32_t template,
		inner;	      /* in an executable; the first becomes NULL as that is destroyed */
	uint32_t body, child; /* in a node of an inner graph */
	/* In a body. Its origin is the template's node, or NULL once that is destroyed. */
	uint32_t origin, context, function;
	uint32_t disabled; /* a byte */
};

struct layout {
	uint64_t newest_context; /* from the start of libcuda */
	struct {
		uint32_t older, newest_module;
		/* A pointer, and in what it points to the 32-bit number of open stream captures. */
		uint32_t streams, capture_count;
	} context;
	struct {
		uint32_t older, context, elf, first_function;
		uint32_t number; /* 32 bits, which rise with each load */
		/* In a module of the driver's own, none of these 32-bit words has its value. */
		struct {
			uint32_t offset, value;
		} marks[MOST_OWNER_MARKS];
		uint32_t mark_count;
	} module;
	struct {
		uint32_t image, size;
	} elf;
	struct {
		uint32_t next, module, name;
		uint32_t address; /* 0 until lazy loading has loaded it */
	} function;
	struct graph_layout graph; /* all zero if this part has failed its proof */
};
