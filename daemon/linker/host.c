#include "linker/host.h"

static struct error *open_image(struct snapshot *snapshot, const struct module *module,
				bool relocated, struct object *ret)
{
	struct bytes image;
	TRY(snapshot_image(snapshot, module, relocated, &image));
	image = bytes_copy(image.data, image.size);
	return object_open(&image, ret);
}

struct error *host_open(struct snapshot *snapshot, struct module *module, struct host *ret)
{
	*ret = (struct host){ module };
	TRY(open_image(snapshot, module, false, &ret->compiled));
	TRY(open_image(snapshot, module, true, &ret->loaded));
	if (ret->loaded.symbol_count != ret->compiled.symbol_count ||
	    ret->compiled.cubin.function_count != module->function_count)
		return error_new(ERR_DRIVER,
				 "the driver's two images of a module differ; please report this");
	return NULL;
}

void host_free(struct host *host)
{
	origins_free(&host->origins);
	object_free(&host->compiled);
	object_free(&host->loaded);
}

uint32_t host_section(const struct host *host, const struct function *function)
{
	return host->compiled.cubin.functions[function - host->module->functions].section;
}

struct function *host_function(const struct host *host, const char *name)
{
	for (size_t i = 0; i < host->module->function_count; i++)
		if (!strcmp(host->module->functions[i].elf.name, name))
			return &host->module->functions[i];
	return NULL;
}
