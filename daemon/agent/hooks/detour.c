#include "agent/hooks/detour.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

enum { CALL_SIZE = 6, LONGEST_STUB = 128 };

struct lookup {
	const void *address;
	uintptr_t library;
	unsigned flags; /* PF_R, PF_W and PF_X, as they are once the library has been relocated */
};

static int look_in(struct dl_phdr_info *library, size_t size, void *context)
{
	struct lookup *lookup = context;
	unsigned lost = 0;
	(void)size;
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		uintptr_t start = library->dlpi_addr + segment->p_vaddr;
		if ((uintptr_t)lookup->address - start >= segment->p_memsz)
			continue;
		if (segment->p_type == PT_LOAD)
			lookup->flags = segment->p_flags;
		if (segment->p_type == PT_GNU_RELRO)
			lost = PF_W;
	}
	lookup->flags &= ~lost;
	lookup->library = library->dlpi_addr;
	return lookup->flags != 0;
}

static struct lookup look_up(const void *address)
{
	struct lookup lookup = { address };
	dl_iterate_phdr(look_in, &lookup);
	return lookup;
}

/*
 * Bounds the search in a stub. The next stub may follow at once, and uses another function's
 * pointer.
 */
static size_t stub_size(const void *stub)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info place;
	if (!dladdr1(stub, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
		return 0;
	return symbol->st_size < LONGEST_STUB ? symbol->st_size : LONGEST_STUB;
}

/*
 * Finds the pointer that a stub calls through. Bytes that only resemble `call *offset(%rip)` do not
 * lead to a pointer to code. The real pointer leads to the driver's code, or to an earlier hook.
 */
static driver_call *_Atomic *find_pointer(const uint8_t *stub)
{
	uintptr_t driver = look_up(stub).library;
	const uint8_t *end = stub + stub_size(stub);
	for (const uint8_t *at = stub; at + CALL_SIZE <= end; at++) {
		int32_t offset;
		if (at[0] != 0xff || (at[1] != 0x15 && at[1] != 0x25))
			continue;
		memcpy(&offset, at + 2, sizeof offset);
		void *const *pointer = (void *const *)(at + CALL_SIZE + offset);
		struct lookup data = look_up(pointer);
		if ((uintptr_t)pointer % sizeof *pointer || data.library != driver ||
		    !(data.flags & PF_W))
			continue;
		return look_up(*pointer).flags & PF_X ? (driver_call * _Atomic *)pointer : NULL;
	}
	return NULL;
}

bool detour_lay(struct detour *detour)
{
	static void *libcuda;
	if (detour->pointer || detour->is_absent)
		return !detour->pointer || *detour->pointer == detour->own;
	if (!libcuda)
		libcuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	const uint8_t *stub = dlsym(libcuda, detour->name);
	driver_call *_Atomic *pointer = stub ? find_pointer(stub) : NULL;
	if (!pointer)
		return detour->is_absent = !stub;
	driver_call *present = atomic_load(pointer);
	detour->original = present;
	if (detour->bypass)
		memcpy(detour->bypass, &present, sizeof present);
	if (atomic_compare_exchange_strong(pointer, &present, detour->own))
		detour->pointer = pointer;
	return detour->pointer;
}

const char *detours_lay(struct detour *detours, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!detour_lay(&detours[i]))
			return detours[i].name;
	return NULL;
}

int detour_pass_on(const struct detour *detour, const struct arguments *arguments)
{
	const uintptr_t *v = arguments->values;
	return detour->original(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
}
