/* One change in many processes, or in none: all are checked first, and a failure rolls all back. */
#pragma once

#include "change/outcome.h"
#include "engine/patchset.h"
#include "linker/project.h"

enum member_state { MEMBER_UNCHANGED, MEMBER_CHECKED, MEMBER_DONE, MEMBER_ROLLED_BACK };

struct member {
	const struct group *group;
	pid_t pid;
	uint64_t gpu; /* members with the same nonzero value must take turns */
	bool guest;   /* attached for this change alone */
	enum member_state state;
	struct error *error;
	struct outcome outcome;
	struct kept_replacement {
		uint32_t id;
		bool waits;
		struct patchset set;
	} * kept; /* patches that the change may supersede, saved for a rollback */
	size_t kept_count;
};

/* Each operation is called on the thread for the member's GPU, with no target locked. */
struct group_ops {
	struct error *(*attach)(struct member *, int32_t linger_ms);
	/* Fills the member's outcome in. */
	struct error *(*change)(struct member *, bool dry_run);
	struct error *(*detach)(struct member *);
};

struct group {
	const struct group_ops *ops;
	bool dry_run;
	bool is_revert;	    /* a revert cannot be rolled back */
	bool may_supersede; /* the change may supersede earlier replacements */
	struct member *members;
	size_t count;
};

void group_add(struct group *group, pid_t pid);
void group_free(struct group *group);

/* Makes the change in every member. Returns true if no member has an error. */
bool group_run(struct group *group);
