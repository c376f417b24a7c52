#include "linker/difference.h"

#include "linker/fingerprint.h"
#include "linker/pick.h"
#include "linker/reshape.h"

/* An unused parameter or a cluster shape can change while the instructions stay. */
static bool suits_declaration(struct code_of new, struct code_of old, bool exactly)
{
	CLEANUP(needs_free) struct needs ours = needs_of(new.object, new.section);
	CLEANUP(needs_free) struct needs theirs = needs_of(old.object, old.section);
	autofree struct error *unmet = needs_check_declaration(&ours, &theirs, "");
	return exactly ? needs_equal(&ours, &theirs) : !unmet;
}

bool code_is_same(struct code_of new, struct code_of old)
{
	struct digest ours = fingerprint_of(new.object, new.section, true),
		      theirs = fingerprint_of(old.object, old.section, true);
	return !memcmp(&ours, &theirs, sizeof ours) && suits_declaration(new, old, false);
}

static bool has_declaration_of(struct code_of new, const struct replacement *replacement)
{
	CLEANUP(object_free) struct object object = { 0 };
	struct bytes cubin = bytes_copy(replacement->cubin.data, replacement->cubin.size);
	autofree struct error *damaged = object_open(&cubin, &object);
	return !damaged &&
	       suits_declaration(
		       new,
		       (struct code_of){ &object, object_section_of(&object, replacement->from) },
		       true);
}

/*
 * A shape that cannot be read counts as changed, so that replacing the kernel reports the mistake.
 */
static bool has_other_shape(struct project *project, const struct subject *subject,
			    struct build *build, const struct product *product, const char *from,
			    const struct shape_text *old)
{
	CLEANUP(shape_text_free) struct shape_text text = { 0 };
	autofree struct shape *shape = xcalloc(1, sizeof *shape);
	if (shape_text_is_empty(&project->settings.shape) && !reshape_is_stated(build, from))
		return !shape_text_is_empty(old);
	autofree struct error *err = project_read_shape(project, subject, build, product, from,
							&project->settings.shape, &text, shape);
	return err || !shape_text_equal(&text, old);
}

struct error *subject_differs(struct project *project, const struct subject *subject,
			      struct build *build, const struct patch *patch, bool *ret)
{
	struct variant variant = project_variant(subject);
	const struct product *product;
	const struct resident_module *resident_module;
	TRY(build_product(build, &variant, &product));
	TRY(project_resident_module(project, subject->module, &resident_module));
	const char *from = pick_in_object(build, &product->object, subject);
	struct code_of code = { &product->object, object_section_of(&product->object, from) };
	/* Resident code calls the module's functions, whose changes are jobs of their own. */
	struct digest new = fingerprint_of(code.object, code.section, patch), old = { 0 };
	if (patch)
		old = patch->replacement->digest;
	else if (subject->function)
		old = fingerprint_of(&resident_module->compiled,
				     resident_module_section(resident_module, subject->function),
				     false);
	*ret = memcmp(&new, &old, sizeof new) != 0;
	if (*ret || !subject_is_kernel(subject))
		return NULL;
	struct code_of resident = { &resident_module->compiled,
				    resident_module_section(resident_module, subject->function) };
	*ret = !(patch && patch_redirect(patch) ? has_declaration_of(code, patch->replacement)
						: suits_declaration(code, resident, false)) ||
	       has_other_shape(project, subject, build, product, from,
			       patch ? &patch->replacement->shape : &(struct shape_text){ 0 });
	return NULL;
}
