/* The debugger API: images and breakpoints, and the kernel driver's requests under them. */
#include <elf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client.h"
#include "wire/rm.h"

enum { CONTROL_FD = 1000, RM_REFUSED = 0x57, MOST_BREAKPOINTS = 256 };
#define RM_WRITE_BATCH 0x83de0327u

static uint64_t unset[MOST_BREAKPOINTS];
static size_t unset_count;

static bool route_is(const char *kind)
{
	const char *chosen = getenv("CUDASIM_ROUTE");
	return chosen && !strcmp(chosen, kind);
}

/* A handle names one region, in one session. */
static uint32_t handle_of(const struct region *region)
{
	return machine->session << 16 | (uint32_t)(region - machine->regions);
}

static uint32_t serve_access(const struct rm_control *control)
{
	const struct rm_access *access = control->params;
	bool reads = control->command == RM_READ_MEMORY;
	if (step_fails(reads ? "read request" : "write request") || !machine)
		return RM_REFUSED;
	const struct region *region = &machine->regions[(access->memory & 0xffff) % MOST_REGIONS];
	if (!region->kind || access->memory != handle_of(region) ||
	    access->offset + access->length > region->size)
		return RM_REFUSED;
	uint8_t *bytes = machine_bytes(region->address + access->offset);
	bool lost = !reads && step_fails("write arrives");
	machine_lock();
	if (!lost)
		memcpy(reads ? access->buffer : bytes, reads ? bytes : access->buffer,
		       access->length);
	machine_unlock();
	if (reads && route_is("scattered") && access->length > WORD)
		memset(access->buffer, 0x5a, access->length - WORD);
	return 0;
}

static uint32_t serve_control(const struct rm_control *control)
{
	if (control->command == RM_READ_MMU_FAULTS) {
		*(struct rm_mmu_faults *)control->params =
			(struct rm_mmu_faults){ { { machine->fault.address & ~UINT64_C(0xfff) } },
						machine->fault.exception ==
							CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS };
		return 0;
	}
	if (control->command != RM_SUSPEND_CONTEXT && control->command != RM_RESUME_CONTEXT)
		return serve_access(control);
	machine->wedged = control->command == RM_SUSPEND_CONTEXT && step_fails("suspend request");
	return machine->wedged ? RM_GENERIC_FAILURE : 0;
}

/* Stands for the kernel. The worker finds it as it finds libc's behind the real driver. */
int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	va_start(args, request);
	struct rm_control *control = va_arg(args, void *);
	va_end(args);
	if (fd != CONTROL_FD || !rm_is_control(request))
		return (int)syscall(SYS_ioctl, fd, request, control);
	control->status = serve_control(control);
	return 0;
}

static bool is_granted(struct rm_control *control)
{
	/* Through a pointer, so that the call goes to whichever ioctl() comes first in the process.
	 */
	int (*volatile first_ioctl)(int, unsigned long, ...) = ioctl;
	return !first_ioctl(CONTROL_FD, RM_CONTROL_REQUEST, control) && !control->status;
}

bool client_code_suspend(void)
{
	return is_granted(&(struct rm_control){ .command = RM_SUSPEND_CONTEXT });
}

static const struct region *code_region(uint64_t address, uint64_t size)
{
	const struct region *region = machine_region(address, size);
	return region && region->kind == REGION_CODE ? region : NULL;
}

static CUDBGResult set_breakpoint(uint32_t dev, uint64_t addr)
{
	STEP("setBreakpoint");
	uint8_t trap[WORD] = { 0x5c, 0x79, 0, 0, 4 };
	const struct region *region = code_region(addr, WORD);
	if (!region || !machine->suspended[dev])
		return region ? CUDBG_ERROR_RUNNING_DEVICE : CUDBG_ERROR_INVALID_ADDRESS;
	struct rm_access access = { handle_of(region), WORD, addr - region->address, trap };
	struct rm_control control = { .command =
					      route_is("batch") ? RM_WRITE_BATCH : RM_WRITE_MEMORY,
				      .params = &access,
				      .size = sizeof access };
	return is_granted(&control) ? CUDBG_SUCCESS : CUDBG_ERROR_INTERNAL;
}

static CUDBGResult unset_breakpoint(uint32_t dev, uint64_t addr)
{
	STEP("unsetBreakpoint");
	if (dev >= machine->device_count || unset_count == MOST_BREAKPOINTS)
		return CUDBG_ERROR_INVALID_ARGS;
	unset[unset_count++] = addr;
	return CUDBG_SUCCESS;
}

/* Late, and from the loaded image: whatever was written there meanwhile is lost. */
void client_code_on_resume(void)
{
	while (unset_count) {
		uint64_t address = unset[--unset_count];
		const struct region *region = code_region(address, WORD);
		if (region)
			memcpy(machine_bytes(address),
			       machine_bytes(region->loaded + address - region->address), WORD);
	}
}

static CUDBGResult read_code(uint32_t dev, uint64_t addr, void *buf, uint32_t sz)
{
	STEP("readCodeMemory");
	const struct region *region = code_region(addr, sz);
	if (!region || dev >= machine->device_count)
		return CUDBG_ERROR_INVALID_ADDRESS;
	memcpy(buf, machine_bytes(region->loaded + addr - region->address), sz);
	return CUDBG_SUCCESS;
}

static CUDBGResult get_image(uint32_t dev, uint64_t handle, CUDBGElfImageType type, void *image,
			     uint64_t size)
{
	STEP("getElfImageByHandle");
	const struct module *module = &machine->modules[(handle - 1) % MOST_MODULES];
	if (module->device != dev || size < module->size)
		return CUDBG_ERROR_INVALID_ARGS;
	memcpy(image,
	       machine_bytes(type == CUDBG_ELF_IMAGE_TYPE_RELOCATED ? module->relocated
								    : module->plain),
	       module->size);
	const Elf64_Ehdr *header = image;
	Elf64_Shdr *sections = (void *)((uint8_t *)image + header->e_shoff);
	for (size_t i = 0; module->only_shown && i < header->e_shnum; i++)
		if (sections[i].sh_addr != module->only_shown)
			sections[i].sh_addr = 0;
	return CUDBG_SUCCESS;
}

void client_code_fill(struct CUDBGAPI_st *api)
{
	api->setBreakpoint = set_breakpoint;
	api->unsetBreakpoint = unset_breakpoint;
	api->readCodeMemory = read_code;
	api->getElfImageByHandle = get_image;
}
