/* The driver API: modules, lazy loading, and compiling PTX, for which it runs ptxas. */

#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launches.h"
#include "loader.h"
#include "pool.h"
#include "stubs.h"

static size_t image_size(const Elf64_Ehdr *header)
{
	size_t sections = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	size_t segments = header->e_phoff + (size_t)header->e_phnum * header->e_phentsize;
	return sections > segments ? sections : segments;
}

enum { OWNER_DRIVER = 2, OWNER_PROGRAM = 3, DRIVERS_MODULES = 2 };

static CUmodule list_module(CUcontext context, uint32_t owner)
{
	static atomic_uint last_number;
	CUmodule module = malloc(sizeof *module);
	*module =
		(struct CUmod_st){ owner, ++last_number, context, .older = context->newest_module };
	context->newest_module = module;
	return module;
}

static void unlist_module(CUmodule module)
{
	_Atomic(CUmodule) *link = &module->context->newest_module;
	while (*link != module)
		link = &(*link)->older;
	*link = module->older;
	for (CUfunction function = module->functions, next; function; function = next) {
		next = function->next;
		function->kind = function->counterpart->kind = NO_HANDLE;
		free(function->parameters);
		free(function->counterpart);
		free(function);
	}
	free(module->image);
	free(module);
}

void modules_start(CUcontext context)
{
	for (int i = 0; i < DRIVERS_MODULES; i++)
		list_module(context, OWNER_DRIVER);
}

static CUresult do_cuModuleUnload(CUmodule hmod);

void modules_end(CUcontext context)
{
	for (CUmodule module; (module = context->newest_module);)
		if (module->loaded)
			do_cuModuleUnload(module);
		else
			unlist_module(module);
}

/* Code that is loaded for a caller, or for a pointer to it, gets its address at the same time. */
static void list_addresses(CUmodule module)
{
	/* CUDASIM_OTHER_LAYOUT leaves a word that only looks like the address. */
	uint64_t error = getenv("CUDASIM_OTHER_LAYOUT") ? CACHE_LINE : 0;
	for (CUfunction function = module->functions; function; function = function->next) {
		function->address =
			loader_section(module->loaded, ".text.", function->name)->sh_addr;
		function->listed_address = function->address ? function->address + error : 0;
	}
}

static void list_functions(CUmodule module)
{
	const uint8_t *image = machine_bytes(module->loaded->plain);
	const Elf64_Ehdr *header = (const void *)image;
	const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
	CUfunction *link = &module->functions;
	for (size_t i = 0; i < header->e_shnum; i++) {
		const char *name = (const char *)image + sections[header->e_shstrndx].sh_offset +
				   sections[i].sh_name;
		if (strncmp(name, ".text.", strlen(".text.")) != 0)
			continue;
		CUfunction function = malloc(sizeof *function), kernel = malloc(sizeof *kernel);
		*function = (struct CUfunc_st){ module, name + strlen(".text."),
						.kind = FUNCTION_HANDLE, .counterpart = kernel };
		*kernel = (struct CUfunc_st){ .kind = KERNEL_HANDLE, .counterpart = function };
		*link = function;
		link = &function->next;
	}
	list_addresses(module);
	struct module_image *described = malloc(sizeof *described);
	*described = (struct module_image){ module->loaded->size, image };
	module->image = described;
}

static CUresult do_cuModuleLoadData(CUmodule *module, const void *image)
{
	CUcontext context = current_context();
	if (memcmp(image, ELFMAG, SELFMAG) != 0)
		return CUDA_ERROR_INVALID_IMAGE;
	if (step_fails("memory for a module"))
		return CUDA_ERROR_OUT_OF_MEMORY;
	launches_drain(context->device);
	pthread_mutex_lock(&driver_lock);
	/* It is listed before it is whole. The step can only be stalled. */
	*module = list_module(context, OWNER_PROGRAM);
	step_fails("cuModuleLoadData");
	machine_lock();
	struct module *slot = machine->modules;
	while (slot->live)
		if (++slot == machine->modules + MOST_MODULES)
			misuse("more modules than it can hold");
	size_t size = image_size(image);
	*slot = (struct module){ true, context->device, (uintptr_t)*module, size };
	slot->plain = machine_allocate(REGION_IMAGE, size);
	slot->relocated = machine_allocate(REGION_IMAGE, size);
	memcpy(machine_bytes(slot->plain), image, size);
	memcpy(machine_bytes(slot->relocated), image, size);
	loader_place_data(slot);
	machine->has_services |= loader_has_symbol(slot, "vprintf");
	(*module)->loaded = slot;
	list_functions(*module);
	machine_unlock();
	events_announce_module(slot);
	pthread_mutex_unlock(&driver_lock);
	return CUDA_SUCCESS;
}
STUB(cuModuleLoadData);

static CUresult do_cuModuleLoad(CUmodule *module, const char *fname)
{
	enum { LARGEST = 4 << 20 };
	FILE *file = fopen(fname, "rbe");
	if (!file)
		return CUDA_ERROR_FILE_NOT_FOUND;
	void *image = calloc(1, LARGEST);
	CUresult result = fread(image, 1, LARGEST, file) ? do_cuModuleLoadData(module, image)
							 : CUDA_ERROR_INVALID_IMAGE;
	free(image);
	fclose(file);
	return result;
}
STUB(cuModuleLoad);

static CUresult do_cuModuleUnload(CUmodule hmod)
{
	struct module *module = hmod->loaded;
	launches_drain(module->device);
	pthread_mutex_lock(&driver_lock);
	/* It can only be stalled. */
	step_fails("cuModuleUnload");
	module->live = false;
	events_announce_module(module);
	machine_lock();
	unlist_module(hmod);
	loader_unload(module);
	machine_unlock();
	pthread_mutex_unlock(&driver_lock);
	return CUDA_SUCCESS;
}
STUB(cuModuleUnload);

/* A library is one module here, and is loaded at once. */
static CUresult do_cuLibraryLoadFromFile(CUlibrary *library, const char *fileName,
					 CUjit_option *jitOptions, void **jitOptionsValues,
					 unsigned int numJitOptions,
					 CUlibraryOption *libraryOptions,
					 void **libraryOptionValues, unsigned int numLibraryOptions)
{
	if (jitOptions || jitOptionsValues || numJitOptions || libraryOptions ||
	    libraryOptionValues || numLibraryOptions)
		return CUDA_ERROR_NOT_SUPPORTED;
	return do_cuModuleLoad((CUmodule *)library, fileName);
}
STUB_OF_EIGHT(cuLibraryLoadFromFile);

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
			   void **jitOptionsValues, unsigned int numJitOptions,
			   CUlibraryOption *libraryOptions, void **libraryOptionValues,
			   unsigned int numLibraryOptions)
{
	if (jitOptions || jitOptionsValues || numJitOptions || libraryOptions ||
	    libraryOptionValues || numLibraryOptions)
		return CUDA_ERROR_NOT_SUPPORTED;
	return do_cuModuleLoadData((CUmodule *)library, code);
}

CUresult cuLibraryGetModule(CUmodule *pMod, CUlibrary library)
{
	*pMod = (CUmodule)library;
	return CUDA_SUCCESS;
}

static CUresult do_cuLibraryUnload(CUlibrary library)
{
	return do_cuModuleUnload((CUmodule)library);
}
STUB(cuLibraryUnload);

/* CUDASIM_OTHER_STUBS leaves nothing that looks like a stub's pointer. */
__attribute__((constructor)) static void hide_pointer(void)
{
	if (getenv("CUDASIM_OTHER_STUBS"))
		behind_cuModuleUnload = NULL;
}

CUresult cuFuncLoad(CUfunction function)
{
	struct module *module = function->module->loaded;
	const char *name = function->name;
	Elf64_Shdr *code = loader_section(module, ".text.", name),
		   *bank = loader_section(module, ".nv.constant0.", name);
	const Elf64_Shdr *tables = loader_section(module, ".nv.constant2.", name);
	const Elf64_Shdr *shared = loader_section(module, ".nv.shared.", name);
	if (!bank)
		return CUDA_ERROR_NOT_FOUND;
	pthread_mutex_lock(&driver_lock);
	if (!code->sh_addr) {
		machine_lock();
		loader_place_code(module, code);
		list_addresses(function->module);
		machine_unlock();
		events_post_and_wait((CUDBGEvent){
			CUDBG_EVENT_FUNCTIONS_LOADED,
			.cases.functionsLoaded = { .dev = module->device, .module = module->id } });
	}
	function->device = module->device;
	function->banks[2] = tables ? module->relocated + tables->sh_offset : 0;
	function->banks[3] = module->data[CONSTANTS];
	function->banks[4] = module->data[ADDRESSES];
	function->registers = loader_registers(module, code);
	function->static_shared = shared ? (uint32_t)shared->sh_size : RESERVED_SHARED;
	function->prints = loader_has_symbol(module, "vprintf");
	if (!function->is_ready)
		function_describe(function);
	function->is_ready = true;
	pthread_mutex_unlock(&driver_lock);
	return CUDA_SUCCESS;
}

static CUfunction find_function(CUmodule module, const char *name)
{
	CUfunction function = module->functions;
	while (function && strcmp(function->name, name) != 0)
		function = function->next;
	return function;
}

/* The code is loaded only when the handle is used. */
CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name)
{
	CUfunction function = find_function((CUmodule)library, name);
	if (function)
		*pKernel = (CUkernel)function->counterpart;
	return function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	CUfunction function = find_function(hmod, name);
	CUresult result = function ? cuFuncLoad(function) : CUDA_ERROR_NOT_FOUND;
	if (!result)
		*hfunc = function;
	return result;
}

CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned int numFunctions, CUmodule mod)
{
	for (CUfunction function = mod->functions; function && numFunctions--;
	     function = function->next)
		*functions++ = function;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *dptr, size_t *bytes, CUmodule hmod, const char *name)
{
	copies_await_break();
	if (bytes)
		*bytes = 0;
	*dptr = loader_variable(hmod->loaded, name);
	return *dptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

struct CUlinkState_st {
	char ptx[256], cubin[256];
	uint8_t image[1 << 20];
	bool optimise;
};

CUresult cuLinkCreate_v2(unsigned int numOptions, CUjit_option *options, void **optionValues,
			 CUlinkState *stateOut)
{
	*stateOut = calloc(1, sizeof **stateOut);
	(*stateOut)->optimise =
		!numOptions || *options != CU_JIT_OPTIMIZATION_LEVEL || *optionValues;
	machine_path((*stateOut)->ptx, "ptx", getpid());
	machine_path((*stateOut)->cubin, "cubin", getpid());
	return CUDA_SUCCESS;
}

CUresult cuLinkAddData_v2(CUlinkState state, CUjitInputType type, void *data, size_t size,
			  const char *name, unsigned int numOptions, CUjit_option *options,
			  void **optionValues)
{
	if (type != CU_JIT_INPUT_PTX || !name || numOptions || options || optionValues)
		return CUDA_ERROR_NOT_SUPPORTED;
	FILE *file = fopen(state->ptx, "we");
	if (!file)
		return CUDA_ERROR_OPERATING_SYSTEM;
	fwrite(data, 1, strnlen(data, size), file);
	return fclose(file) ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuLinkComplete(CUlinkState state, void **cubinOut, size_t *sizeOut)
{
	/* The real driver has a compiler of its own, and so needs no toolkit. */
	char *own = getenv("CUDASIM_PTXAS");
	char *argv[] = {
		own ? own : PTXAS, "-arch=sm_90", state->optimise ? "-O3" : "-O0", state->ptx, "-o",
		state->cubin,	   NULL
	};
	pid_t pid;
	int status;
	if (posix_spawn(&pid, *argv, NULL, NULL, argv, environ) ||
	    waitpid(pid, &status, 0) != pid || status)
		return CUDA_ERROR_INVALID_PTX;
	FILE *file = fopen(state->cubin, "rbe");
	if (!file)
		return CUDA_ERROR_OPERATING_SYSTEM;
	*sizeOut = fread(state->image, 1, sizeof state->image, file);
	*cubinOut = state->image;
	fclose(file);
	return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState state)
{
	unlink(state->ptx);
	unlink(state->cubin);
	free(state);
	return CUDA_SUCCESS;
}
