#include "linker/launch_code.h"

static char *name_in_source(const char *mangled)
{
	autofree char *name = stable_name(mangled);
	return bare_name(name);
}

static bool can_run(const struct function *kernel, const struct subject *subject)
{
	if (subject_is_kernel(subject))
		return kernel == subject->function;
	return kernel->loaded && kernel->elf.is_kernel &&
	       (subject->function || cubin_callee_named(&kernel->elf, subject->name));
}

static struct error *refuse(const char *name, const char *change, const char *consequence)
{
	return error_new(
		ERR_INCOMPATIBLE,
		"%s is not replaced: %s, and %s; undo that change, restart the program, or "
		"give --same-launch if the old launch still suits",
		name, change, consequence);
}

/* A launch inside a library is not seen, so the function that passes the lambda is checked. */
static char *change_in_launch(const struct host_changes *changes, const char *launched,
			      const struct function *kernel)
{
	char *change = host_changes_in_launch(changes, launched);
	autofree char *name = demangle(kernel->elf.name);
	autofree char *scope = change ? NULL : lambda_scope(name);
	/* A member function's qualifiers follow its parameters. */
	if (scope && strrchr(scope, ')'))
		strrchr(scope, ')')[1] = 0;
	autofree char *function = scope ? bare_name(scope) : NULL;
	return function ? host_changes_in_function(changes, function) : change;
}

struct error *launch_code_check(const struct host_changes *changes, const struct subject *subject)
{
	const struct module *module = subject->module;
	if (!changes)
		return NULL;
	autofree char *name = name_in_source(subject->name);
	for (const struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		autofree char *launched =
			can_run(kernel, subject) ? name_in_source(kernel->elf.name) : NULL;
		autofree char *change =
			launched ? change_in_launch(changes, launched, kernel) : NULL;
		if (!change)
			continue;
		autofree char *consequence =
			xasprintf("the program goes on launching %s as before", launched);
		return refuse(name, change, consequence);
	}
	autofree char *change = host_changes_shared_with(changes, name);
	return change ? refuse(name, change, "the program's host code keeps the old one") : NULL;
}
