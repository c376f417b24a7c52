/* One try at making a job out of one cubin. */
#pragma once

#include "linker/needs.h"
#include "linker/project.h"
#include "linker/unit.h"

struct attempt {
	struct project *project;
	const struct resident_module *resident_module;
	const struct subject *subject;
	const struct product *product;
	const char *from;		/* mangled */
	const struct shape_text *shape; /* as it was asked for */
	bool from_source;
	struct job *job;
	struct variant next_variant; /* what to try next, should this one fail */
};

/* Replaces a whole kernel by the cubin's of that name, or else just the functions in it that
 * differ. */
struct error *attempt_kernel(struct attempt *attempt, struct function *kernel, const char *from);

/* Replaces a function that is called by the standard convention, by one compiled on its own. */
struct error *attempt_function(struct attempt *attempt);

/* Whether every copy of the subject is called by that convention. */
bool is_called_by_standard(const struct subject *subject);

/* The steps that the two share. */
struct unit attempt_unit(struct attempt *attempt, const struct function *kernel);

/* Opens and binds the unit, and adds to `needs` what it calls outside itself. */
struct error *attempt_bind(struct attempt *attempt, struct unit *unit, uint32_t section,
			   struct needs *needs);

/* Whether the code in that section must keep clear of the services' stack: see services.h. */
bool attempt_needs_lower_stack(const struct attempt *attempt, uint32_t section);

/* Checks the code in that section against the launches of a kernel, and notes its stack. */
struct error *attempt_fit(struct attempt *attempt, uint32_t section, const struct needs *new,
			  const struct needs *resident, struct function *kernel);
void attempt_add_entry_jump(struct attempt *attempt, struct function *function, uint64_t offset,
			    uint64_t destination);
void attempt_add_kernel(struct attempt *attempt, const struct function *kernel);

/* Whether the kernel's copy of the subject is in use: it is loaded, and not replaced as a whole. */
bool attempt_reaches(const struct attempt *attempt, const struct function *kernel);
