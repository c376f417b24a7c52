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
	/*
	 * Offsets in an executable. The template pointer becomes NULL when the template is
	 * destroyed.
	 */
	uint32_t template, inner;
	uint32_t body, child; /* in a node of an inner graph */
	/*
	 * Offsets in a body. The origin is the template's node, or NULL once that node is
	 * destroyed.
	 */
	uint32_t origin, context, function;
	uint32_t disabled; /* a byte */
};

struct layout {
	uint64_t newest_context; /* from the start of libcuda */
	struct {
		uint32_t older, newest_module;
		/*
		 * `streams` is the offset of a pointer. `capture_count` is the offset, in the
		 * object that it points to, of the 32-bit number of open stream captures.
		 */
		uint32_t streams, capture_count;
	} context;
	struct {
		uint32_t older, context, elf, first_function;
		uint32_t number; /* 32 bits, which rise with each load */
		/*
		 * In the driver's own modules, no 32-bit word at a mark's offset has the mark's
		 * value.
		 */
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
		uint32_t address; /* holds 0 until lazy loading has loaded the function */
	} function;
	struct graph_layout graph; /* all zero if the graph offsets have failed their proof */
};
