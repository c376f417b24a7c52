/*
 * A project holds the replacements from one file for one program. All are checked first, and then
 * installed together.
 */
#pragma once

#include "compiler/build.h"
#include "compiler/embedded_ptx.h"
#include "compiler/host_changes.h"
#include "engine/substitute.h"
#include "linker/payload.h"
#include "linker/resident_module.h"
#include "linker/services.h"
#include "linker/subjects.h"

struct redirect {
	struct payload
		image; /* the cubin; its fixups are relative to the project's payload for its GPU */
	char *name;    /* of the kernel in `image` */
	struct shape shape;
	struct rule_request request; /* redirect_stage() completes it */
};

/* One subject's replacement. Until the project is installed, addresses are offsets in the payload.
 */
struct job {
	struct substitution substitution;
	char *title; /* the subject's name, demangled */
	uint64_t size;
	uint32_t registers, registers_provided;
	uint64_t stack, stack_provided; /* stack_provided: by the resident code alone */
	size_t *new_variables, new_variable_count;
	struct shape_text shape;
	struct redirect *redirect; /* NULL for an entry jump */
	struct payload *payload;   /* the project's payload for the subject's GPU */
	struct build *build;
	const struct product *product; /* owned by `build`; NULL unless the subject is a kernel */
	/* The old kernel's parameters as another front end reports them, or empty. */
	struct signature told;
};

/* A kernel or function that is left as it runs, although the file may have changed it. */
struct refusal {
	char *title;
	struct error *error;
	bool is_minor; /* the code could not be compared, which does not block the other jobs */
};

/* A compiled file whose initial values have been compared with those of one source of a module. */
struct checked {
	const struct product *product;
	const struct resident_module *resident_module;
	const char *id;
};

/* How many kernels a file and a module have. evidence.c counts them once. */
struct overlap {
	const struct build *build;
	const struct resident_module *resident_module;
	size_t in_file, in_module, in_both;
	size_t unique; /* those in both that a program can have only one definition of */
};

enum strategy_choice { CHOOSE_ANY, CHOOSE_REDIRECT, CHOOSE_ENTRY_JUMP };

/* What the request has asked for. All pointers are borrowed. */
struct project_settings {
	struct provenance origin;
	bool force;
	bool doubts_launches; /* the user has not said that the launches suit the new code */
	const struct host_changes *host_changes; /* NULL when launch code is not compared */
	struct build *baseline; /* the source as the program was built from it, or NULL */
	/* The headers are known to be unchanged since the program was built. */
	bool same_headers;
	enum strategy_choice strategy;
	struct shape_text shape;
	bool waits;    /* a kernel that is not loaded yet gets its new code later */
	uint64_t only; /* of the copies of a named kernel, the address of the one that is meant; or
			  0 */
};

/* A kernel that an earlier attempt has failed to redirect. */
struct declined {
	uint64_t address;
	char *reason;
};

/* The caller sets `snapshot` and `settings`, and zeroes the rest. */
struct project {
	struct snapshot snapshot;
	struct project_settings settings;
	struct declined *declined;
	size_t declined_count;
	bool has_declined, has_staged; /* in this attempt */
	struct checked *checked;
	struct overlap *overlaps;
	size_t checked_count, overlap_count;
	struct refusal *refusals;
	size_t refusal_count;
	struct resident_module **resident_modules;
	struct job *jobs;
	struct payload **payloads; /* one for each GPU */
	size_t resident_module_count, job_count, payload_count;
	struct service_modules services;
	struct words warnings;
	/* The results of project_install(). */
	struct id_list superseded;
	struct commit_result result;
};

void project_free(struct project *project);

/* Returns the project to its initial state, but keeps the list of declined redirects. */
void project_reset(struct project *project);

/* Makes later attempts use an entry jump, not a redirect, for the kernel at `address`. */
void project_decline(struct project *project, uint64_t address, const char *reason);

/* As lock_should_retry(), and also after project_decline(). */
bool project_should_retry(struct project *project, struct error **err);

void job_free(struct job *job);

/* Adds a warning, unless the project has the same one already. */
void project_warn(struct project *project, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds a refusal, and takes ownership of the error. The result is valid until the next call. */
struct refusal *project_refuse(struct project *project, const char *title, struct error *error);

/* How new code for the subject is first compiled. */
struct variant project_variant(const struct subject *subject);

/* Returns the payload for the module's GPU. The project owns it. */
struct payload *project_payload(struct project *project, const struct module *module);

/* Opens the module for linking on first use. The project owns the result. */
struct error *project_resident_module(struct project *project, struct module *module,
				      const struct resident_module **ret);

/* Takes the lock and starts a command. Fails if the jobs' modules are not as in the snapshot. */
struct error *project_resume(struct project *project);

/*
 * These three need the lock, and start commands. project_check() makes the checks that need the
 * program. project_rehearse() replaces project_install() in a dry run: it loads the redirects'
 * kernels for a moment.
 */
struct error *project_check(struct project *project);
struct error *project_rehearse(struct project *project);
struct error *project_install(struct project *project, const struct change_options *options);

/* For a subject that is a kernel: the shape that the request or a comment gives its new code. */
struct error *project_read_shape(struct project *project, const struct subject *subject,
				 struct build *build, const struct product *product,
				 const char *from, const struct shape_text *given,
				 struct shape_text *text, struct shape *ret);
