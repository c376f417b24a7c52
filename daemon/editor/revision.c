#include "editor/revision.h"

#include "editor/budget.h"

void revision_free(struct revision *revision)
{
	free(revision->site.name);
	bytes_free(&revision->resident);
	bytes_free(&revision->loaded);
	for (size_t i = 0; i < revision->annex_count; i++)
		bytes_free(&revision->annexes[i].content);
	free(revision->annexes);
	linear_listing_free(&revision->old);
	linear_listing_free(&revision->changed);
	bytes_free(&revision->unprobed_code);
	linear_listing_free(&revision->unprobed);
	free(revision->origins);
	layout_free(&revision->layout);
	*revision = (struct revision){ 0 };
}

void revisions_free(struct revisions *revisions)
{
	for (size_t i = 0; i < revisions->count; i++)
		revision_free(&revisions->items[i]);
	free(revisions->items);
}

static void take_probes_out(const struct patch_list *patches, const struct function *function,
			    struct revision *revision)
{
	struct bytes code = bytes_copy(revision->resident.data, revision->resident.size);
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++)
		for (struct range *range = NULL; patch->probe && patch_next_range(patch, &range);)
			if (range_is_in(range, function))
				memcpy(code.data + range->offset, range->before, range->size);
	if (budget_varies(&code) || budget_varies(&revision->loaded))
		revision->unprobed_code = code;
	else
		bytes_free(&code);
}

struct error *revision_open(struct program *program, struct function *function,
			    struct revision *ret)
{
	size_t size = function->elf.size;
	*ret = (struct revision){ .elf = function->elf,
				  .arch = function->module->arch,
				  .redirect = function->redirect,
				  .resident.size = size };
	TRY(program_read(program, function, CODE_RESIDENT, &ret->resident.data));
	ret->site = site_of(function);
	ret->elf.name = ret->site.name;
	ret->elf.callees = NULL;
	ret->elf.relocations = NULL;
	ret->elf.callee_count = ret->elf.relocation_count = 0;
	const struct patch *probing = patch_list_probing(&program->patches, function, ANY_OFFSET);
	ret->probe = probing ? probing->id : 0;
	ret->loaded = bytes_copy(function->loaded, size);
	ret->annex_count = patch_list_annexes(&program->patches, function, &ret->annexes);
	for (struct annex *annex = ret->annexes; annex < ret->annexes + ret->annex_count; annex++)
		annex->content = bytes_copy(annex->content.data, annex->content.size);
	if (probing)
		take_probes_out(&program->patches, function, ret);
	return NULL;
}

struct error *revision_read(struct revision *revision)
{
	if (revision->unprobed_code.size)
		TRY(linear_listing_read(revision->arch, &revision->unprobed_code, revision->annexes,
					revision->annex_count, NULL, &revision->unprobed));
	return linear_listing_read(revision->arch, &revision->resident, revision->annexes,
				   revision->annex_count, &revision->unprobed.listing,
				   &revision->old);
}

struct error *revision_change(struct revision *revision, const word_t *words,
			      struct slot_map slot_map)
{
	revision->changed = (struct linear_listing){ revision->arch, .slot_map = slot_map };
	return listing_remake(revision->arch, (const uint8_t *)words,
			      slot_map.count * sizeof *words, &revision->old.listing,
			      &revision->changed.listing);
}

/*
 * Reads `code` as the function's linear listing, with the `more` annexes besides the revision's
 * own.
 */
static struct error *read_other(const struct revision *revision, uint8_t *code,
				const struct annex *more, size_t more_count,
				struct linear_listing *ret)
{
	size_t count = more_count + revision->annex_count;
	autofree struct annex *annexes = xcalloc(count, sizeof *annexes);
	for (size_t i = 0; i < count; i++)
		annexes[i] = i < more_count ? more[i] : revision->annexes[i - more_count];
	return linear_listing_read(revision->arch, &(struct bytes){ code, revision->resident.size },
				   annexes, count, &revision->old.listing, ret);
}

struct error *revision_import(struct revision *revision, uint8_t *code, const struct annex *foreign,
			      size_t foreign_count)
{
	return read_other(revision, code, foreign, foreign_count, &revision->changed);
}

static struct error *lay_out(struct revision *revision, uint64_t annex_offset)
{
	layout_free(&revision->layout);
	return layout_make(&revision->old, &revision->changed, revision->resident.data,
			   annex_offset, &revision->layout);
}

struct error *revision_try(struct revision *revision)
{
	return lay_out(revision, revision->resident.size);
}

/* nvdisasm must read the layout back as the linear listing that it was made from. */
static struct error *verify(const struct revision *revision)
{
	CLEANUP(linear_listing_free) struct linear_listing again = { 0 };
	const struct listing *wanted = &revision->changed.listing;
	struct annex annex = { revision->allocation.address - revision->site.address,
			       revision->layout.annex };
	TRY(read_other(revision, revision->layout.code, &annex, annex.content.size != 0, &again));
	bool same = again.listing.count == wanted->count;
	for (size_t i = 0; same && i < wanted->count; i++)
		same = again.listing.lines[i].word == wanted->lines[i].word;
	return same ? NULL
		    : error_new(ERR_INTERNAL, "the new code does not read back as it was meant, so "
					      "nothing was written; please report this");
}

static struct error *find_allocations(struct program_lock *lock, struct revision *revisions,
				      size_t count)
{
	autofree struct allocation *taken = xcalloc(count, sizeof *taken);
	for (size_t i = 0; i < count; i++) {
		struct revision *revision = &revisions[i];
		if (!revision->layout.annex.size)
			continue;
		TRY(lock_acquire(lock));
		TRY(allocation_find(lock->program, revision->site.device,
				    revision->layout.annex.size, taken, i, &revision->allocation));
		taken[i] = revision->allocation;
	}
	lock_release(lock);
	return NULL;
}

struct error *revisions_place(struct program_lock *lock, struct revision *revisions, size_t count)
{
	for (size_t i = 0; i < count; i++)
		TRY(revision_try(&revisions[i]));
	TRY(find_allocations(lock, revisions, count));
	for (struct revision *revision = revisions; revision < revisions + count; revision++) {
		if (revision->allocation.size)
			TRY(lay_out(revision,
				    revision->allocation.address - revision->site.address));
		if (!slot_map_is_plain(&revision->old.slot_map) ||
		    !slot_map_is_plain(&revision->changed.slot_map))
			TRY(verify(revision));
	}
	return NULL;
}

/* A later patch may have the same branches to the same allocation, with other lines in it. */
static bool has_same_annexes(const struct revision *revision, const struct patch_list *patches,
			     const struct function *function)
{
	autofree struct annex *now = NULL;
	if (patch_list_annexes(patches, function, &now) != revision->annex_count)
		return false;
	for (size_t i = 0; i < revision->annex_count; i++) {
		const struct bytes *old = &revision->annexes[i].content;
		if (now[i].content.size != old->size ||
		    memcmp(now[i].content.data, old->data, old->size) != 0)
			return false;
	}
	return true;
}

struct error *revision_function_copy(const struct revision *revision, struct program_lock *lock,
				     struct draft *draft, struct function_copy **ret)
{
	struct function *function = catalog_at(&draft->program->catalog, revision->site.address);
	struct function_copy *copy = NULL;
	if (site_is(&revision->site, function) && function->redirect == revision->redirect &&
	    !patch_list_strands(&draft->program->patches, function))
		TRY(draft_function_copy(draft, function, &copy));
	if (!copy ||
	    memcmp(copy->resident, revision->resident.data, revision->resident.size) != 0 ||
	    !has_same_annexes(revision, &draft->program->patches, function))
		return lock_stale(lock, ERR_MISMATCH, "kernel");
	*ret = copy;
	return NULL;
}

struct error *revision_draft(const struct revision *revision, struct program_lock *lock,
			     struct draft *draft)
{
	struct function_copy *copy = NULL;
	struct error *err = revision_function_copy(revision, lock, draft, &copy);
	if (!copy)
		return err;
	memcpy(copy->wanted, revision->layout.code, revision->resident.size);
	copy->allocation = revision->allocation;
	copy->annex = revision->layout.annex.data;
	return allocation_check(lock, &revision->allocation);
}
