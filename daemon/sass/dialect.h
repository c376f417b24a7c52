/* What has been learned of one architecture from one nvdisasm. */
#pragma once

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

struct dialect {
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

/* Reports work that takes long enough to notice. */
struct progress {
	void (*report)(const struct progress *, const char *text);
};

void progress_say(const struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Locks the architecture's dialect, which is loaded from the cache when first asked for and stays
 * in memory. It has no seeds if nothing was cached.
 */
struct error *dialect_lock(uint32_t arch, struct dialect **ret);

/* Saves what is new. Takes NULL, for use as a scope guard. */
void dialect_unlock(struct dialect **dialect);

/* NULL when the shape has no form. */
const struct form_set *dialect_forms(const struct dialect *dialect, const char *shape);
void dialect_add_form(struct dialect *dialect, const struct form *form);
void dialect_add_seed(struct dialect *dialect, word_t word, const char *shape, enum origin origin);

/* Uses the best form that fits. Otherwise tells of the one that comes closest, if the shape has
 * any. */
struct encoding {
	const struct form *form;
	word_t word;
	enum misfit misfit;
	const struct value *culprit;
};

struct encoding dialect_encode(const struct dialect *dialect, const struct instruction *instruction,
			       uint64_t address);
