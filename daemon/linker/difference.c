#include "linker/difference.h"

#include "linker/fingerprint.h"
#include "linker/needs.h"

/* An unused parameter or a cluster shape can change while the instructions stay. */
static bool fits_declaration(const struct object *object, uint32_t section, const struct host *host,
			     const struct function *kernel)
{
	CLEANUP(needs_free) struct needs new = needs_of(object, section);
	CLEANUP(needs_free)
	struct needs old = needs_of(&host->compiled, host_section(host, kernel));
	autofree struct error *unmet = needs_check_declaration(&new, &old, "");
	return !unmet;
}

struct error *subject_differs(struct project *project, const struct subject *subject,
			      struct build *build, const struct patch *patch, bool *ret)
{
	struct variant variant = project_variant(subject);
	const struct product *product;
	const struct host *host;
	TRY(build_product(build, &variant, &product));
	TRY(project_host(project, subject->module, &host));
	const struct object *object = &product->object;
	uint32_t section = object_section_of(object, subject->name);
	/* Resident code calls the module's functions, whose changes are jobs of their own. */
	struct digest new = fingerprint_of(object, section, patch), old = { 0 };
	if (patch)
		old = patch->replacement->digest;
	else if (subject->function)
		old = fingerprint_of(&host->compiled, host_section(host, subject->function), false);
	*ret = memcmp(&new, &old, sizeof new) != 0 ||
	       (subject_is_kernel(subject) &&
		!fits_declaration(object, section, host, subject->function));
	return NULL;
}
