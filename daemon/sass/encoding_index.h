/* The words that a search has come across, by operation and shape. */
#pragma once

#include "sass/distance.h"
#include "sass/encoding_table.h"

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

struct encoding_index {
	void *operations, *nodes; /* tsearch trees */
};

/* Opens an index that holds the encoding table's seeds and forms. */
void encoding_index_open(struct encoding_index *index, const struct encoding_table *table);
void encoding_index_close(struct encoding_index *index);

/* Keeps one word for each shape and opcode, of the best origin. */
struct node *encoding_index_add(struct encoding_index *index, word_t word, const char *shape,
				enum origin origin);

/* Returns the words with the shape's operation, or NULL if there is none. */
const struct operation *encoding_index_operation(const struct encoding_index *index,
						 const char *shape);
