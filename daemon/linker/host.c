#include "linker/host.h"

struct error *host_open(struct program *program, struct module *module, struct host *ret)
{
	struct bytes image = { 0 }, loaded;
	*ret = (struct host){ module };
	TRY(program_copy_image(program, module, &image));
	TRY(object_open(&image, &ret->compiled));
	TRY(program->backend->ops->image(program->backend, module->info.serial, true, &loaded));
	image = bytes_copy(loaded.data, loaded.size);
	TRY(object_open(&image, &ret->loaded));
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
