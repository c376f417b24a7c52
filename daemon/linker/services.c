#include "linker/services.h"

#include "cubin/encode.h"
#include "engine/command.h"

#define NEEDS_MODULE "the new code calls %s, for which the program must load a module: "
#define START ".version 7.8\n.target sm_70\n.address_size 64\n"
#define BODY                                                                                       \
	"() { .reg .b64 %a; .reg .b32 %r; .reg .pred %p; mov.u32 %r, %ctaid.x; cvt.u64.u32 %a, "   \
	"%r; setp.eq.u32 %p, %r, 0; @%p ret;"

/*
 * Printing and allocating are separate modules, since each makes the driver reserve memory. In a
 * launch of one block, their kernels return before any call.
 */
static const struct caller {
	const char *kernel, *ptx;
} printing = { "cudalive_printing",
	       START ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n"
		     ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, "
		     ".param .b64 d, .param .b64 e);\n"
		     ".visible .entry cudalive_printing" BODY "call (%r), vprintf, (%a, %a);"
		     "call __assertfail, (%a, %a, %r, %a, %a); }" },
  allocating = { "cudalive_allocating",
		 START ".extern .func (.param .b64 r) malloc(.param .b64 a);\n"
		       ".extern .func free(.param .b64 a);\n"
		       ".visible .entry cudalive_allocating" BODY "call (%a), malloc, (%a);"
		       "call free, (%a); }" };

void service_modules_free(struct service_modules *modules)
{
	build_free(&modules->printing);
	build_free(&modules->allocating);
}

static const struct caller *caller_of(const char *name)
{
	return strstr(printing.ptx, name) ? &printing : &allocating;
}

static struct function *find_caller(const struct catalog *catalog, uint32_t device,
				    const struct caller *caller)
{
	for (size_t i = catalog->loaded_count; i--;) {
		struct function *function = catalog->loaded[i];
		if (function->module->info.device == device &&
		    !strcmp(function->elf.name, caller->kernel))
			return function;
	}
	return NULL;
}

static struct error *compile(struct service_modules *modules, uint32_t arch,
			     const struct caller *caller, const struct product **ret)
{
	struct build *build = caller == &printing ? &modules->printing : &modules->allocating;
	if (!build->path)
		TRY(build_take(
			build, "services.ptx",
			&(struct bytes){ (uint8_t *)xstrdup(caller->ptx), strlen(caller->ptx) }));
	return build_product(build, &(struct variant){ arch, .separate = true }, ret);
}

struct error *service_prepare(struct service_modules *modules, const struct catalog *catalog,
			      const struct payload *payload, const char *name)
{
	const struct product *product;
	if (find_caller(catalog, payload->device, caller_of(name)))
		return NULL;
	return error_prefix(compile(modules, payload->arch, caller_of(name), &product),
			    NEEDS_MODULE, name);
}

static struct error *load(struct service_modules *modules, struct backend *backend,
			  const struct payload *payload, const struct caller *caller)
{
	const struct product *product;
	TRY(compile(modules, payload->arch, caller, &product));
	return backend->ops->load(backend, payload->device, &product->object.image, caller->kernel);
}

static struct error *read_target(struct program *program, struct function *caller, const char *name,
				 uint64_t *ret)
{
	CLEANUP(object_free) struct object object = { 0 };
	autofree uint8_t *code = NULL;
	struct bytes image;
	TRY(program_copy_image(program, caller->module, &image));
	TRY(object_open(&image, &object));
	TRY(program_read(program, caller, CODE_RESIDENT, &code));
	for (const struct relocation *call = object.relocations;
	     call < object.relocations + object.relocation_count; call++)
		if (object.sections[call->section].is_code &&
		    call->offset + sizeof(word_t) <= caller->elf.size &&
		    !strcmp(object.symbols[call->symbol].name, name))
			*ret = (uint64_t)word_target(object.cubin.arch,
						     word_load(code + call->offset));
	return NULL;
}

struct error *service_find(struct service_modules *modules, struct program *program,
			   const struct payload *payload, const char *name, uint64_t *ret)
{
	const struct caller *caller = caller_of(name);
	*ret = 0;
	if (!program->backend->ops->load)
		return NULL;
	TRY(program_begin(program));
	struct function *function = find_caller(&program->catalog, payload->device, caller);
	if (!function) {
		TRY(error_prefix(load(modules, program->backend, payload, caller), NEEDS_MODULE,
				 name));
		TRY(program_begin(program));
		function = find_caller(&program->catalog, payload->device, caller);
	}
	if (function)
		TRY(read_target(program, function, name, ret));
	return *ret ? NULL
		    : error_new(ERR_DRIVER,
				"this driver does not show where it has %s; leave that call out",
				name);
}
