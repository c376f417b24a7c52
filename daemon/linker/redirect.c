#include "linker/redirect.h"

#include "compiler/ptx.h"
#include "linker/difference.h"
#include "linker/launch_kind.h"
#include "linker/own_module.h"
#include "linker/pointers.h"
#include "linker/reshape.h"

/*
 * Without PTX, the use of dynamic shared memory shows only if the kernel has no static shared
 * memory.
 */
static bool uses_dynamic_shared(struct code_of code, const struct needs *needs, const char *ptx,
				const char *name)
{
	CLEANUP(ptx_free) struct ptx items = ptx_parse(ptx ? ptx : "");
	const struct ptx_item *kernel = ptx_find(&items, name);
	for (const struct ptx_item *item = items.items; kernel && item < items.items + items.count;
	     item++)
		if (item->kind == PTX_VARIABLE && starts_with(item->text, ".extern") &&
		    memmem(item->text, (size_t)item->head, ".shared", strlen(".shared")) &&
		    ptx_mentions(kernel, item->name))
			return true;
	return !needs->shared && !(needs->features & 1U << FEATURE_RESERVED_SHARED) &&
	       launch_kind_accesses_shared(code);
}

static struct error *refuse(const struct attempt *attempt, const char *reason)
{
	return error_new(ERR_INCOMPATIBLE, "%s is not replaced: %s", attempt->job->title, reason);
}

static struct error *check_launches(const struct attempt *attempt, struct code_of new,
				    const struct needs *needs)
{
	struct function *kernel = attempt->subject->function;
	struct code_of old = { &attempt->resident_module->compiled,
			       resident_module_section(attempt->resident_module, kernel) };
	CLEANUP(needs_free) struct needs resident = needs_of(old.object, old.section);
	const struct shape_text *text = &attempt->job->shape;
	struct rule_request *request = &attempt->job->redirect->request;
	bool is_dynamic = uses_dynamic_shared(new, needs, attempt->product->ptx, attempt->from);
	request->keeps_cluster = !resident.cluster;
	memcpy(request->block, needs->required_block, sizeof request->block);
	if (!shape_text_is_empty(text) && strstr(kernel->elf.name, "nccl"))
		return refuse(attempt,
			      "it is a communication kernel, whose peers count on its grid "
			      "and block; leave the shape out");
	if ((needs->features ^ resident.features) & 1U << FEATURE_GRID_OF_CLUSTERS &&
	    !text->parts[PART_GRID])
		return refuse(attempt,
			      "only one version has __block_size__, with which a grid counts "
			      "clusters; give --grid");
	if (!attempt->project->settings.doubts_launches)
		return NULL;
	TRY(launch_kind_check(new, old, function_demangled(kernel)));
	if (is_dynamic && text->parts[PART_BLOCK] && !text->parts[PART_SHARED])
		return refuse(attempt, "the new code uses dynamic shared memory, whose size may "
				       "depend on the new block; give --shared too, or --shared "
				       "shared to keep the size");
	request->needs_shared = is_dynamic && !uses_dynamic_shared(old, &resident, NULL, "");
	return NULL;
}

static struct error *link_module(struct attempt *attempt, struct build *build,
				 struct variant variant)
{
	const struct object *first = &attempt->product->object;
	struct job *job = attempt->job;
	if (own_module_shares_constants(first, object_section_of(first, attempt->from),
					attempt->resident_module)) {
		if (build->kind == BUILD_CUBIN)
			return error_new(
				ERR_NO_FAST_ROUTE,
				"its cubin reads the program's __constant__ variables, which "
				"a redirect can do only from a source or PTX");
		variant.portable = true;
		TRY(build_product(build, &variant, &attempt->product));
		project_warn(attempt->project,
			     "%s reads the __constant__ variables as global memory, which may be "
			     "slower; --strategy entry-jump keeps them constant",
			     job->title);
	}
	const struct object *object = &attempt->product->object;
	const struct cubin_function *new = object_function(object, attempt->from);
	CLEANUP(unit_free) struct unit unit = attempt_unit(attempt, attempt->subject->function);
	TRY(own_module_link(&unit, new->section, first, &job->redirect->image));
	if (!attempt->project->settings.force)
		TRY(pointers_check(unit.kernel, new, object->sections[new->section].data));
	for (size_t i = 0; i < unit.new_variable_count; i++)
		*APPEND(job->new_variables, job->new_variable_count) = unit.new_variables[i];
	for (size_t i = 0; i < unit.reach.count; i++)
		job->size += object->sections[unit.reach.sections[i]].size;
	job->registers = job->registers_provided = new->registers;
	job->redirect->name = xstrdup(new->name);
	return NULL;
}

struct error *attempt_redirect(struct attempt *attempt, struct build *build, struct variant variant)
{
	struct function *kernel = attempt->subject->function;
	struct job *job = attempt->job;
	const struct object *object = &attempt->product->object;
	const struct cubin_function *new = object_function(object, attempt->from);
	const struct shape_text *text = &job->shape;
	struct code_of old = { &attempt->resident_module->compiled,
			       resident_module_section(attempt->resident_module, kernel) };
	CLEANUP(needs_free) struct needs needs = needs_of(object, new->section);
	if (launch_kind_is_by_kernels(old))
		return error_new(ERR_NO_FAST_ROUTE, "kernels may launch it, which no hook sees");
	TRY(check_launches(attempt, (struct code_of){ object, new->section }, &needs));
	bool differs = !shape_text_is_empty(text) ||
		       patch_list_has_edits(&attempt->project->snapshot.patches, kernel) ||
		       !code_is_same((struct code_of){ object, new->section }, old);
	job->substitution.is_redirect = true;
	job->size = differs ? 0 : new->size;
	job->registers = job->registers_provided = new->registers;
	attempt_add_kernel(attempt, kernel);
	attempt_add_entry_jump(attempt, kernel, 0, differs ? UNKNOWN_ADDRESS : 0);
	return differs ? link_module(attempt, build, variant) : NULL;
}

struct error *redirect_stage(struct project *project, struct job *job, uint64_t base)
{
	struct program *program = project->snapshot.lock->program;
	struct redirect *redirect = job->redirect;
	struct rule_request *request = &redirect->request;
	const struct site *site = &job->substitution.entry_jumps->site;
	struct function *kernel = catalog_at(&program->catalog, site->address);
	if (!site_is(site, kernel) || kernel->module->info.id != site->module_id)
		return lock_stale(project->snapshot.lock, ERR_MODULE_GONE, "module");
	payload_finish(&redirect->image, base, NULL);
	request->kernel = function_unit(kernel);
	request->cubin = redirect->image.content;
	request->name = redirect->name;
	request->shape = &redirect->shape;
	project->has_staged = true;
	struct error *err = program->backend->ops->rules->stage(program->backend, request,
								&job->substitution.rule);
	if (!err || (err->code != ERR_INCOMPATIBLE && err->code != ERR_NO_FAST_ROUTE))
		return err;
	if (err->code == ERR_NO_FAST_ROUTE) {
		project_decline(project, site->address, err->message);
		return err;
	}
	autofree struct error *misfit = err;
	return error_new(
		ERR_INCOMPATIBLE,
		"%s is not replaced: %s; give another shape with --grid, --block, --shared "
		"or --cluster",
		job->title, misfit->message);
}
