/* Edits that go through a function's listing: write --asm, --nop and the like, and edit. */
#pragma once

#include "change/request.h"
#include "editor/revision.h"

struct edit_result {
	uint32_t patch; /* 0 if no patch was needed; otherwise the target is still locked */
	struct commit_result commit;
};

/* A change to one instruction. */
struct rewrite {
	const char *place;
	const char *text, *control; /* may be NULL */
	bool insert, nop;
	int flip_bit; /* or -1 */
	struct bytes expected;
};

struct error *change_rewrite(struct request *request, const struct rewrite *rewrite,
			     struct edit_result *ret);

/* A new listing for a function. The caller sets `kernel`, `text` and `digest`. */
struct listing_edit {
	const char *kernel, *text;
	const char *digest; /* the hex digest of the listing that was edited, or NULL */
	struct revision revision;
	struct differing_line {
		const struct linear_listing *linear; /* the revision's old or changed listing */
		size_t index;
	} * differences;
	size_t difference_count;
};

void listing_edit_free(struct listing_edit *edit);
struct error *change_listing(struct request *request, struct listing_edit *edit,
			     struct edit_result *ret);

/* A digest of the listing, by which an edit identifies the listing that it started from. */
struct digest linear_listing_digest(const struct linear_listing *linear);

/* Within a command: commits the draft as a patch, or only checks it in a dry run. */
struct error *edit_commit(const struct request *request, struct draft *draft,
			  struct edit_result *ret);

/* Starts a command, and commits laid-out revisions as edit_commit() commits a draft. */
struct error *edit_commit_layouts(struct request *request, const struct revision *revisions,
				  size_t count, struct edit_result *ret);
