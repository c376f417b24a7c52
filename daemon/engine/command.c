#include "engine/command.h"

#include "base/cancel.h"
#include "cubin/encode.h"
#include "cubin/relocation.h"
#include "engine/migration.h"
#include "engine/program.h"
#include "engine/redirects.h"

static void check_sites(struct program *program)
{
	if (program->patches.is_version_1) {
		migrate_from_version_1(&program->patches, &program->catalog);
		journal_rewrite(program->journal, &program->patches);
	}
	for (size_t i = 0; i < program->patches.count; i++) {
		struct patch *patch = &program->patches.items[i];
		for (struct range *range = NULL; patch_next_range(patch, &range);) {
			if (!range->gone && !site_is(&range->site, catalog_at(&program->catalog,
									      range->site.address)))
				program_note_gone(program, patch, range);
		}
	}
	redirects_verify(program);
	program->sites_checked = true;
}

/* Reads the resident code to set the state of a patch whose commit had an unknown outcome. */
static struct error *settle(struct program *program, struct patch *patch)
{
	autofree uint8_t *code = NULL;
	autofree const struct patch **newest = NULL;
	const struct function *last = NULL;
	bool whole = true;
	for (struct range *range = NULL; patch_next_range(patch, &range);) {
		if (!range->gone && !(last && range_is_in(range, last))) {
			struct function *function =
				catalog_at(&program->catalog, range->site.address);
			free(TAKE(code));
			free(TAKE(newest));
			TRY(program_read(program, function, CODE_RESIDENT, &code));
			newest = patch_list_by_instruction(&program->patches, function);
			last = function;
		}
		whole &= code && !range->gone &&
			 (newest[range->offset / INSTRUCTION_SIZE] != patch ||
			  !memcmp(code + range->offset, range->after, range->size));
	}
	program_note_state(program, patch,
			   patch_is_gone(patch) ? PATCH_REMOVED
			   : whole		? PATCH_APPLIED
						: PATCH_PARTIAL);
	return NULL;
}

static struct error *refresh(struct program *program, bool may_lag)
{
	struct module_list list;
	bool changed;
	TRY(program->backend->ops->begin(program->backend, may_lag, &list));
	struct error *err = catalog_refresh(&program->catalog, program->backend, &list, &changed);
	program->sites_checked &= !changed;
	return err;
}

static struct error *begin(struct program *program, bool may_lag)
{
	enum { ATTEMPTS = 5 };
	patch_list_sweep(&program->patches);
	struct error *err = refresh(program, may_lag);
	/* A module changed while it was being fetched. */
	for (int attempt = 1; err && err->code == ERR_BUSY && attempt < ATTEMPTS; attempt++) {
		free(err);
		err = refresh(program, may_lag);
	}
	TRY(err);
	if (!program->sites_checked)
		check_sites(program);
	for (size_t i = program->patches.count, first = program->patches.settled;
	     i-- > first && !err;) {
		struct patch *patch = &program->patches.items[i];
		if (patch_state(patch) != PATCH_APPLYING && patch_state(patch) != PATCH_REVERTING)
			continue;
		if (patch_redirect(patch))
			redirects_verify(program);
		else
			err = settle(program, patch);
	}
	patch_list_sweep(&program->patches);
	if (!err && !may_lag)
		program_count_launches(program);
	else
		program_forget_launches(program);
	return err;
}

struct error *program_begin(struct program *program)
{
	return begin(program, false);
}

struct error *program_begin_quickly(struct program *program)
{
	return begin(program, true);
}

void program_end(struct program *program)
{
	program->backend->ops->end(program->backend);
	journal_maintain(program->journal, &program->patches);
}

static bool has_written(const struct patch_list *patches, const struct function *function)
{
	for (size_t i = 0; i < patches->count; i++)
		for (struct range *range = NULL; patch_next_range(&patches->items[i], &range);)
			if (range->size && range_is_in(range, function))
				return true;
	return false;
}

struct error *program_verify(struct program *program)
{
	redirects_verify(program);
	for (size_t i = 0; i < program->catalog.loaded_count; i++) {
		struct function *function = program->catalog.loaded[i];
		autofree uint8_t *code = NULL;
		if (has_written(&program->patches, function))
			TRY(program_read(program, function, CODE_RESIDENT_IN_SERIES, &code));
	}
	return NULL;
}
