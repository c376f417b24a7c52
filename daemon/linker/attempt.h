/*
 * Links one replacement from one compiled variant. After a failure the caller rewinds the payload.
 */
#pragma once

#include "linker/needs.h"
#include "linker/project.h"
#include "linker/unit.h"

struct attempt {
	struct project *project;
	const struct resident_module *resident_module;
	const struct subject *subject;
	const struct product *product;
	const char *from;		/* the new code's mangled name */
	const struct shape_text *shape; /* the launch shape that the request gave */
	bool from_source;
	struct job *job;
	struct variant next_variant; /* the variant to compile if this attempt fails */
};

/*
 * Replaces a kernel with the cubin's kernel `from`. Where only its device functions differ, just
 * those may be replaced: see graft.h.
 */
struct error *attempt_kernel(struct attempt *attempt, struct function *kernel, const char *from);

/*
 * Replaces a device function that uses the standard calling convention with a separately compiled
 * version.
 */
struct error *attempt_function(struct attempt *attempt);

/* Whether every copy of the subject uses the standard calling convention. */
bool is_called_by_standard(const struct subject *subject);

/* The rest are helpers that attempt_kernel() and attempt_function() share. */
struct unit attempt_unit(struct attempt *attempt, const struct function *kernel);

/*
 * Opens and binds the unit, and adds the needs of the resident functions that it calls to `needs`.
 */
struct error *attempt_bind(struct attempt *attempt, struct unit *unit, uint32_t section,
			   struct needs *needs);

/* Whether the code in `section` must lower its stack pointer: see SERVICE_STACK in services.h. */
bool attempt_needs_lower_stack(const struct attempt *attempt, uint32_t section);

/*
 * Checks the code in `section` against the launches of `kernel`, and records its stack in the job.
 */
struct error *attempt_fit(struct attempt *attempt, uint32_t section, const struct needs *new,
			  const struct needs *resident, struct function *kernel);
void attempt_add_entry_jump(struct attempt *attempt, struct function *function, uint64_t offset,
			    uint64_t destination);
void attempt_add_kernel(struct attempt *attempt, const struct function *kernel);

/*
 * Whether the kernel's copy of the subject is in use: the kernel is loaded, and not replaced whole.
 */
bool attempt_reaches(const struct attempt *attempt, const struct function *kernel);
