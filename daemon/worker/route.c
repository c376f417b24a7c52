/*
 * The debugger library plants a breakpoint with a control request to the kernel driver, made from
 * this process. Watching that request gives the descriptor, the handles and the offset with which
 * the same request, or its reading twin, reaches the rest of the function.
 *
 * The breakpoint goes on the last instruction, which is padding. The driver takes it out only at
 * the next resume, by writing the loaded bytes, so nothing patched there would last.
 */
#include "worker/route.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "wire/rm.h"
#include "worker/libcuda.h"
#include "worker/session.h"

enum { CHUNK = 64 * 1024 };

struct route {
	struct code_unit unit; /* first, since it is the key */
	int fd;
	unsigned long request;
	struct rm_control control;
	uint32_t memory;
	uint64_t offset; /* of the unit's start within the memory object */
	uint8_t planted[INSTRUCTION_SIZE], tail[INSTRUCTION_SIZE];
};

static void *routes; /* a tree, by unit */
static _Atomic(struct route *) listening;

/* The ioctl() that libcuda would have reached without ours. */
static int next_ioctl(int fd, unsigned long request, void *argument)
{
	static _Atomic(int (*)(int, unsigned long, ...)) next;
	if (!next && libcuda_base())
		next = libcuda_symbol("ioctl");
	return next ? next(fd, request, argument) : (int)syscall(SYS_ioctl, fd, request, argument);
}

/* Exported from the program, so that the libraries' calls come here first. */
int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	va_start(args, request);
	struct rm_control *control = va_arg(args, void *);
	va_end(args);
	struct route *route = listening;
	if (route && rm_is_control(request) && control->command == RM_WRITE_MEMORY &&
	    control->size == sizeof(struct rm_access) &&
	    control->params->length == INSTRUCTION_SIZE) {
		listening = NULL;
		route->fd = fd;
		route->request = request;
		route->control = *control;
		route->memory = control->params->memory;
		route->offset = control->params->offset + INSTRUCTION_SIZE - route->unit.size;
		memcpy(route->planted, control->params->buffer, INSTRUCTION_SIZE);
	}
	return next_ioctl(fd, request, control);
}

static struct error *transfer(const struct route *route, uint32_t command, uint64_t offset,
			      void *buffer, uint64_t size)
{
	if (!route || offset > route->unit.size || size > route->unit.size - offset)
		return error_new(ERR_INTERNAL,
				 "an access lies outside its function; please report this");
	for (uint64_t done = 0; done < size; done += CHUNK) {
		struct rm_access access = { route->memory, (uint32_t)MIN(size - done, CHUNK),
					    route->offset + offset + done, (char *)buffer + done };
		struct rm_control control = route->control;
		control.command = command;
		control.params = &access;
		int failure = next_ioctl(route->fd, route->request, &control) ? errno : 0;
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

static const struct route *find(const struct code_unit *unit)
{
	const struct route **node = tfind(unit, &routes, compare_units);
	return node ? *node : NULL;
}

bool route_known(const struct code_unit *unit)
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

struct error *route_learn(const struct code_unit *unit)
{
	const struct module *module;
	TRY(session_find_module(unit->module, &module));
	if (find(unit))
		return NULL;
	uint32_t device = module->info.device;
	uint64_t last = unit->size - INSTRUCTION_SIZE;
	struct route route = { .unit = *unit, .fd = -1 };
	TRY(api_error(session.api->readCodeMemory(device, unit->address + last, route.tail,
						  INSTRUCTION_SIZE),
		      "readCodeMemory"));

	listening = &route;
	CUDBGResult result = session.api->setBreakpoint(device, unit->address + last);
	listening = NULL;
	TRY(api_error(result, "setBreakpoint"));
	uint8_t seen[INSTRUCTION_SIZE];
	struct error *err = route.fd < 0
				    ? unproven("it plants breakpoints with another request")
				    : transfer(&route, RM_READ_MEMORY, last, seen, sizeof seen);
	TRY(error_first(err, remove_breakpoint(device, unit->address + last)));
	if (memcmp(seen, route.planted, sizeof seen) != 0 || !memcmp(seen, route.tail, sizeof seen))
		return unproven("a breakpoint does not read back where it was written");
	if (!tsearch(xmemdup(&route, sizeof route), &routes, compare_units))
		abort();
	return NULL;
}

struct error *route_read(const struct code_unit *unit, uint64_t offset, void *buffer, uint64_t size)
{
	const struct route *route = find(unit);
	TRY(transfer(route, RM_READ_MEMORY, offset, buffer, size));
	if (!route || offset + size < unit->size || size < INSTRUCTION_SIZE)
		return NULL;
	/* Until the next resume our own breakpoint is still there. It is not the program's code. */
	uint8_t *last = (uint8_t *)buffer + size - INSTRUCTION_SIZE;
	if (!memcmp(last, route->planted, INSTRUCTION_SIZE))
		memcpy(last, route->tail, INSTRUCTION_SIZE);
	return NULL;
}

struct error *route_put(const struct code_unit *unit, uint64_t offset, const void *data,
			uint64_t size)
{
	autofree uint8_t *seen = xrealloc(NULL, size);
	TRY(transfer(find(unit), RM_WRITE_MEMORY, offset, (void *)data, size));
	TRY(route_read(unit, offset, seen, size));
	if (!memcmp(seen, data, size))
		return NULL;
	return error_new(ERR_DRIVER,
			 "the code at %#" PRIx64
			 " did not read back as written; run cudaliv doctor --self-test",
			 unit->address + offset);
}

void route_forget_all(void)
{
	tdestroy(TAKE(routes), free);
}
