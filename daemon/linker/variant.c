#include "linker/variant.h"

#include <ctype.h>

/*
 * Thrust and CUB put the list into a namespace, as in 27THRUST_300001_SM_800_900_NS. The two digits
 * before it give its length, without which CUB's would run into the next name.
 */
static bool read_arch_list(const char *name, const char *library, char list[ARCH_LIST_SIZE])
{
	const char *start = strstr(name, library);
	if (!start || start - name < 2 || !isdigit((uint8_t)start[-1]) ||
	    !isdigit((uint8_t)start[-2]))
		return false;
	autofree char *space =
		xstrndup(start, (size_t)(start[-2] - '0') * 10 + (size_t)(start[-1] - '0'));
	const char *at = strstr(space, "_SM_");
	if (!at)
		return false;
	at += strlen("_SM_");
	for (size_t i = 0; isdigit((uint8_t)at[i]) || (at[i] == '_' && isdigit((uint8_t)at[i + 1]));
	     i++)
		list[i] = (char)(at[i] == '_' ? ',' : at[i]);
	return *list;
}

struct variant variant_of(const struct module *module)
{
	struct variant variant = { module->arch, module->specific, module->separate,
				   .by_nvrtc = module->image && module->image->cubin.by_nvrtc };
	for (size_t i = 0; i < module->function_count; i++)
		if (read_arch_list(module->functions[i].elf.name, "THRUST_", variant.arch_list) ||
		    read_arch_list(module->functions[i].elf.name, "CUB_", variant.arch_list))
			break;
	return variant;
}
