#include "compiler/architectures.h"

/* Every toolkit that cudalive is used with supports OLDEST_ARCH. */
enum { OLDEST_ARCH = 75, ARCH_LIMIT = 256 };

struct choice {
	uint32_t arch;
	enum specificity specific;
	bool listed[ARCH_LIMIT];
	uint32_t from_cubin, from_ptx; /* the virtual architectures that lead to the code, or 0 */
};

static uint32_t number_after(const char *text, const char *prefix, enum specificity *specific)
{
	char *end = strstr(text, prefix);
	unsigned long number = end ? strtoul(end + strlen(prefix), &end, 10) : 0;
	*specific = end ? specificity_of(*end) : NOT_SPECIFIC;
	return number < ARCH_LIMIT ? (uint32_t)number : 0;
}

static void consider(struct choice *choice, const char *arch, const char *code)
{
	enum specificity specific, ignored;
	uint32_t virtual_arch = number_after(arch, "_", &specific);
	choice->listed[virtual_arch] = true;
	if (virtual_arch > choice->arch || (choice->specific && specific != choice->specific))
		return;
	for (const char *at = code; (at = strstr(at, "sm_")); at++)
		if (number_after(at, "sm_", &ignored) == choice->arch)
			choice->from_cubin = MAX(choice->from_cubin, virtual_arch);
	if (strstr(code, "compute_") || strstr(code, "lto_"))
		choice->from_ptx = MAX(choice->from_ptx, virtual_arch);
}

struct architectures architectures_for(const struct flags *flags, uint32_t arch,
				       enum specificity specific)
{
	struct choice choice = { arch, specific };
	/* -arch=sm_90 stands for a cubin and for PTX. */
	autofree char *implied = xasprintf("%s,compute_", flags->arch ? flags->arch : "");
	if (flags->arch)
		consider(&choice, flags->arch, flags->code ? flags->code : implied);
	for (size_t i = 0; i < flags->targets.count; i++) {
		const char *target = flags->targets.items[i];
		const char *own = strstr(target, "arch="), *code = strstr(target, "code=");
		autofree char *codes =
			own && code
				? xstrndup(code, own > code ? (size_t)(own - code) : strlen(code))
				: NULL;
		if (codes)
			consider(&choice, own, codes);
	}
	uint32_t chosen = choice.from_cubin ? choice.from_cubin : choice.from_ptx;
	struct architectures result = { arch };
	/* Entry 0 stands for "native" and "all", whose lists only nvcc knows. */
	if (chosen < OLDEST_ARCH || choice.listed[0])
		return result;
	result.virtual_arch = chosen;
	for (uint32_t i = 0; i < ARCH_LIMIT; i++)
		if (choice.listed[i])
			append_text(&result.list, "%s%u0", result.list ? "," : "", i);
	return result;
}
