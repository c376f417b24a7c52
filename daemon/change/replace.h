/* Replacing kernels and device functions by those of a file. */
#pragma once

#include "change/examine.h"
#include "linker/changes.h"

struct replace {
	struct changes changes;
	struct project project; /* from project_for(), with its settings; afterwards the outcome */
	bool keep_going;	/* a refusal does not hold back the other replacements */
	/* The caller's final check. It is called within a command, and may start other commands. */
	struct error *(*check)(struct replace *);
	/*
	 * For a file that another front end compiles, these replace changes_resolve() and
	 * changes_add().
	 */
	void (*resolve)(struct replace *);
	struct error *(*add)(struct replace *);
	struct examination *examination; /* tries the new code before it is installed; or NULL */
	bool is_only_tried;		 /* never install the new code, whatever the trials find */
};

/* An empty project for the request's target. */
struct project project_for(struct request *request);

void replace_free(struct replace *replace);
struct error *change_replace(struct request *request, struct replace *replace);
