/* What has been learned of one architecture from one nvdisasm. */
#pragma once

#include "base/progress.h"
#include "sass/form.h"

/* A word that is known to be legal, from which a search can start. */
struct seed {
	word_t word;
	char shape[LONGEST_SHAPE];
	uint8_t origin;
};

/* The forms of one shape, best first. */
struct form_set {
	const char *shape;
	struct form **forms;
	size_t count;
};

struct encoding_table {
	uint32_t arch;
	uint8_t uniform_zero;
	char *cache_path;
	struct seed *seeds;
	size_t seed_count;
	struct form **forms;
	size_t form_count;
	void *by_shape; /* a tsearch tree of struct form_set */
	bool surveyed;	/* the seeds include those of survey_opcodes() */
	bool unsaved;
};

/* Returns the forms of the shape, or NULL if it has none. */
const struct form_set *encoding_table_forms(const struct encoding_table *table, const char *shape);
void encoding_table_add_form(struct encoding_table *table, const struct form *form);
void encoding_table_add_seed(struct encoding_table *table, word_t word, const char *shape,
			     enum origin origin);

/*
 * The result of encoding_table_encode(), which uses the best form that fits. If no form fits, the
 * result describes the closest form of the shape, if there is any.
 */
struct encoding {
	const struct form *form;
	word_t word;
	enum misfit misfit;
	const struct value *culprit;
};

struct encoding encoding_table_encode(const struct encoding_table *table,
				      const struct instruction *instruction, uint64_t address);
