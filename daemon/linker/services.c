#include "linker/services.h"

#include "compiler/build.h"
#include "cubin/encode.h"

#define START ".version 7.8\n.target sm_70\n.address_size 64\n"
#define BODY                                                                                       \
	"() { .reg .b64 %a; .reg .b32 %r; .reg .pred %p; mov.u32 %r, %ctaid.x; cvt.u64.u32 %a, "   \
	"%r; setp.eq.u32 %p, %r, 0; @%p ret;"

/* Apart, since each makes the driver set memory aside. In a launch of one block they call nothing.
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

static struct error *find_caller(struct program *program, uint32_t device, const char *kernel,
				 struct function **ret)
{
	TRY(program_begin(program));
	for (size_t i = 0; i < program->catalog.function_count; i++) {
		struct function *function = program->catalog.functions[i];
		if (function->loaded && function->module->info.device == device &&
		    !strcmp(function->elf.name, kernel))
			*ret = function;
	}
	return NULL;
}

static struct error *load(struct program *program, uint32_t device, uint32_t arch,
			  const struct caller *caller)
{
	CLEANUP(build_free) struct build build = { 0 };
	const struct product *product;
	TRY(build_take(&build, "services.ptx",
		       &(struct bytes){ (uint8_t *)xstrdup(caller->ptx), strlen(caller->ptx) }));
	TRY(build_product(&build, &(struct variant){ arch, .separate = true }, &product));
	return program->backend->ops->load(program->backend, device, &product->object.image,
					   caller->kernel);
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

struct error *service_find(struct program *program, uint32_t device, uint32_t arch,
			   const char *name, uint64_t *ret)
{
	const struct caller *caller = strstr(printing.ptx, name) ? &printing : &allocating;
	struct function *function = NULL;
	*ret = 0;
	if (!program->backend->ops->load)
		return NULL;
	TRY(find_caller(program, device, caller->kernel, &function));
	if (!function) {
		TRY(error_prefix(
			load(program, device, arch, caller),
			"the new code calls %s, for which the program must load a module: ", name));
		TRY(find_caller(program, device, caller->kernel, &function));
	}
	if (function)
		TRY(read_target(program, function, name, ret));
	return *ret ? NULL
		    : error_new(ERR_DRIVER,
				"this driver does not show where it has %s; leave that call out",
				name);
}
