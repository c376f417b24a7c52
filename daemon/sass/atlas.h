/* The words that a search has come across, by operation and shape. */
#pragma once

#include "sass/dialect.h"
#include "sass/likeness.h"

struct node {
	word_t word;
	struct traits traits;
	struct form *form; /* once it has been probed */
	enum origin origin;
	bool probed, expanded, adopted;
	char shape[];
};

struct operation {
	char *name;
	struct node **nodes;
	size_t count;
};

struct atlas {
	void *operations, *nodes; /* tsearch trees */
};

/* Starts with the dialect's seeds and forms. */
void atlas_open(struct atlas *atlas, const struct dialect *dialect);
void atlas_close(struct atlas *atlas);

/* Keeps one word for each shape and opcode, of the best origin. */
struct node *atlas_add(struct atlas *atlas, word_t word, const char *shape, enum origin origin);

/* NULL when no word has the shape's operation. */
const struct operation *atlas_operation(const struct atlas *atlas, const char *shape);
