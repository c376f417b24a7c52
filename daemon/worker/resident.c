/*
 * The debugger library plants a breakpoint with a control request to the kernel driver, made from
 * this process. Watching that request gives the descriptor, the handles and the offset with which
 * the same request, or the matching read request, reaches the rest of the function.
 *
 * The breakpoint goes on the last instruction, which is padding. The driver takes it out only at
 * the next resume, by writing the loaded bytes, so nothing patched there would last.
 */
#include "worker/resident.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/ioctl.h>

#include "worker/libcuda.h"
#include "worker/rm_send.h"
#include "worker/session.h"

enum { CHUNK = 64 * 1024 };

/* The means to read and write one function. */
struct window {
	struct code_unit unit; /* first, since it is the key */
	int fd;
	unsigned long request;
	struct rm_control control;
	uint32_t memory;
	uint64_t offset; /* of the unit's start within the memory object */
	uint8_t planted[INSTRUCTION_SIZE], tail[INSTRUCTION_SIZE];
};

static void *windows; /* a tree, by unit */
static _Atomic(struct window *) listening;

/* Exported from the program, so that the libraries' calls come here first. */
int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	va_start(args, request);
	struct rm_control *control = va_arg(args, void *);
	va_end(args);
	struct window *window = listening;
	if (window && rm_is_control(request) && control->command == RM_WRITE_MEMORY &&
	    control->size == sizeof(struct rm_access) &&
	    control->params->length == INSTRUCTION_SIZE) {
		listening = NULL;
		window->fd = fd;
		window->request = request;
		window->control = *control;
		window->memory = control->params->memory;
		window->offset = control->params->offset + INSTRUCTION_SIZE - window->unit.size;
		memcpy(window->planted, control->params->buffer, INSTRUCTION_SIZE);
	}
	return rm_send(fd, request, control);
}

static struct error *transfer(const struct window *window, uint32_t command, uint64_t offset,
			      void *buffer, uint64_t size)
{
	if (!window || offset > window->unit.size || size > window->unit.size - offset)
		return error_new(ERR_INTERNAL,
				 "an access lies outside its function; please report this");
	for (uint64_t done = 0; done < size; done += CHUNK) {
		struct rm_access access = { window->memory, (uint32_t)MIN(size - done, CHUNK),
					    window->offset + offset + done, (char *)buffer + done };
		struct rm_control control = window->control;
		control.command = command;
		control.params = &access;
		int failure = rm_send(window->fd, window->request, &control) ? errno : 0;
		if (failure || control.status)
			return error_new(ERR_DRIVER,
					 "the kernel driver refused to %s code (errno %d, status "
					 "%#x); try again, then run cudaliv doctor --self-test",
					 command == RM_READ_MEMORY ? "read" : "write", failure,
					 control.status);
	}
	return NULL;
}

static int compare_units(const void *left, const void *right)
{
	const struct code_unit *a = left, *b = right;
	return memcmp((uint64_t[]){ a->module, a->address, a->size },
		      (uint64_t[]){ b->module, b->address, b->size }, sizeof(uint64_t[3]));
}

static const struct window *find(const struct code_unit *unit)
{
	const struct window **node = tfind(unit, &windows, compare_units);
	return node ? *node : NULL;
}

bool resident_known(const struct code_unit *unit)
{
	return find(unit);
}

static struct error *unproven(const char *reason)
{
	return error_new(ERR_ROUTE,
			 "this driver's way to resident code is unknown: %s. Nothing was written; "
			 "use a driver that docs/tested.md lists",
			 reason);
}

static struct error *remove_breakpoint(uint32_t device, uint64_t address)
{
	CUDBGResult result = session.api->unsetBreakpoint(device, address);
	if (result)
		result = session.api->unsetBreakpoint(device, address);
	return api_error(result, "unsetBreakpoint");
}

struct error *resident_learn(const struct code_unit *unit)
{
	const struct module *module;
	TRY(session_find_module(unit->module, &module));
	if (find(unit))
		return NULL;
	uint32_t device = module->info.device;
	uint64_t last = unit->size - INSTRUCTION_SIZE;
	struct window window = { .unit = *unit, .fd = -1 };
	TRY(api_error(session.api->readCodeMemory(device, unit->address + last, window.tail,
						  INSTRUCTION_SIZE),
		      "readCodeMemory"));

	listening = &window;
	CUDBGResult result = session.api->setBreakpoint(device, unit->address + last);
	listening = NULL;
	TRY(api_error(result, "setBreakpoint"));
	uint8_t seen[INSTRUCTION_SIZE];
	struct error *err = window.fd < 0
				    ? unproven("it plants breakpoints with another request")
				    : transfer(&window, RM_READ_MEMORY, last, seen, sizeof seen);
	TRY(error_first(err, remove_breakpoint(device, unit->address + last)));
	if (memcmp(seen, window.planted, sizeof seen) != 0 ||
	    !memcmp(seen, window.tail, sizeof seen))
		return unproven("a breakpoint does not read back where it was written");
	if (!tsearch(xmemdup(&window, sizeof window), &windows, compare_units))
		abort();
	return NULL;
}

struct error *resident_read(const struct code_unit *unit, uint64_t offset, void *buffer,
			    uint64_t size)
{
	const struct window *window = find(unit);
	TRY(transfer(window, RM_READ_MEMORY, offset, buffer, size));
	if (!window || offset + size < unit->size || size < INSTRUCTION_SIZE)
		return NULL;
	/*
	 * The worker's breakpoint stays until the next resume. Hide it, since it is not the
	 * program's code.
	 */
	uint8_t *last = (uint8_t *)buffer + size - INSTRUCTION_SIZE;
	if (!memcmp(last, window->planted, INSTRUCTION_SIZE))
		memcpy(last, window->tail, INSTRUCTION_SIZE);
	return NULL;
}

struct error *resident_put(const struct code_unit *unit, uint64_t offset, const void *data,
			   uint64_t size)
{
	autofree uint8_t *seen = xrealloc(NULL, size);
	TRY(transfer(find(unit), RM_WRITE_MEMORY, offset, (void *)data, size));
	TRY(resident_read(unit, offset, seen, size));
	if (!memcmp(seen, data, size))
		return NULL;
	return error_new(ERR_DRIVER,
			 "the code at %#" PRIx64
			 " did not read back as written; run cudaliv doctor --self-test",
			 unit->address + offset);
}

void resident_forget_all(void)
{
	tdestroy(TAKE(windows), free);
}
