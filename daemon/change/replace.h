/* Replacing kernels and device functions by those of a file. */
#pragma once

#include "change/examine.h"
#include "linker/changes.h"

struct replace {
	struct changes changes;
	struct project project; /* from project_for(), with its settings; afterwards the outcome */
	bool keep_going;	/* a refusal does not hold back the other replacements */
	/* The caller's last check, within a command. It may start others. */
	struct error *(*check)(struct replace *);
	/* For a file that another front end compiles: in place of changes_resolve() and _add(). */
	void (*resolve)(struct replace *);
	struct error *(*add)(struct replace *);
	struct examination *examination; /* of the new code, before it goes in; or NULL */
	bool is_only_tried;		 /* it is not to go in, whatever that finds */
};

/* An empty project for the request's target. */
struct project project_for(struct request *request);

void replace_free(struct replace *replace);
struct error *change_replace(struct request *request, struct replace *replace);
