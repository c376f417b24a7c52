/* One change in many processes, or in none: all are checked first, and a failure rolls all back. */
#pragma once

#include "change/outcome.h"
#include "engine/patchset.h"
#include "linker/project.h"

enum member_state { MEMBER_UNCHANGED, MEMBER_CHECKED, MEMBER_DONE, MEMBER_ROLLED_BACK };

struct member {
	const struct group *group;
	pid_t pid;
	uint64_t gpu; /* the same for those that must take turns */
	bool guest;   /* attached for this change alone */
	enum member_state state;
	struct error *error;
	struct outcome outcome;
	struct kept_replacement {
		uint32_t id;
		bool waits;
		struct patchset set;
	} * kept; /* those that the change may supersede */
	size_t kept_count;
};

/* Each is called on a thread of the member's GPU, with no target locked. */
struct group_ops {
	struct error *(*attach)(struct member *, int32_t linger_ms);
	/* Fills the member's outcome in. */
	struct error *(*change)(struct member *, bool dry_run);
	void (*detach)(struct member *);
};

struct group {
	const struct group_ops *ops;
	bool dry_run;
	bool is_revert;	    /* which cannot be rolled back */
	bool may_supersede; /* earlier replacements */
	struct member *members;
	size_t count;
};

void group_add(struct group *group, pid_t pid);
void group_free(struct group *group);

/* True if no member has an error. */
bool group_run(struct group *group);
