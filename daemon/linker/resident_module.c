#include "linker/resident_module.h"

static struct error *open_image(struct snapshot *snapshot, const struct module *module,
				bool relocated, struct object *ret)
{
	struct bytes image;
	TRY(snapshot_image(snapshot, module, relocated, &image));
	image = bytes_copy(image.data, image.size);
	return object_open(&image, ret);
}

struct error *resident_module_open(struct snapshot *snapshot, struct module *module,
				   struct resident_module *ret)
{
	*ret = (struct resident_module){ module };
	TRY(open_image(snapshot, module, false, &ret->compiled));
	TRY(open_image(snapshot, module, true, &ret->loaded));
	if (ret->loaded.symbol_count != ret->compiled.symbol_count ||
	    ret->compiled.cubin.function_count != module->function_count)
		return error_new(ERR_DRIVER,
				 "the driver's two images of a module differ; please report this");
	return NULL;
}

void resident_module_free(struct resident_module *resident_module)
{
	origins_free(&resident_module->origins);
	object_free(&resident_module->compiled);
	object_free(&resident_module->loaded);
}

uint32_t resident_module_section(const struct resident_module *resident_module,
				 const struct function *function)
{
	return resident_module->compiled.cubin
		.functions[function - resident_module->module->functions]
		.section;
}

struct function *resident_module_function(const struct resident_module *resident_module,
					  const char *name)
{
	for (size_t i = 0; i < resident_module->module->function_count; i++)
		if (!strcmp(resident_module->module->functions[i].elf.name, name))
			return &resident_module->module->functions[i];
	return NULL;
}
