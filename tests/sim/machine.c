#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct machine *machine;

void machine_lock(void)
{
	if (pthread_mutex_lock(&machine->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&machine->lock);
}

void machine_unlock(void)
{
	pthread_mutex_unlock(&machine->lock);
}

void machine_pause(void)
{
	usleep(150);
}

uint64_t machine_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

struct region *machine_region(uint64_t address, uint64_t size)
{
	for (struct region *region = machine->regions; region < machine->regions + MOST_REGIONS;
	     region++)
		if (region->kind && address >= region->address && size <= region->size &&
		    address - region->address <= region->size - size)
			return region;
	return NULL;
}

uint8_t *machine_bytes(uint64_t address)
{
	return machine->memory + (address - MEMORY_BASE);
}

bool machine_reaches_host(uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < MOST_HOST_RANGES; i++)
		if (machine->host_ranges[i].size >= size &&
		    address - (uintptr_t)machine->host_ranges[i].start <=
			    machine->host_ranges[i].size - size)
			return true;
	return false;
}

uint64_t machine_allocate(enum region_kind kind, uint64_t size)
{
	/* Code keeps to the lower half, so that its addresses do not depend on the images' sizes.
	 */
	uint64_t address = MEMORY_BASE + (kind == REGION_CODE ? 0 : MEMORY_SIZE / 2);
	struct region *slot = NULL;
	for (size_t i = 0; i < MOST_HOST_RANGES; i++)
		if ((uintptr_t)machine->host_ranges[i].start - address < MEMORY_SIZE / 2 &&
		    kind != REGION_CODE)
			address = (uintptr_t)machine->host_ranges[i].start +
				  machine->host_ranges[i].size;
	size = (size + 255) & ~UINT64_C(255);
	for (size_t i = 0; i < MOST_REGIONS; i++) {
		struct region *region = &machine->regions[i];
		if (!region->kind && !slot) {
			slot = region;
		} else if (region->kind && address < region->address + region->size &&
			   region->address < address + size) {
			address = region->address + region->size;
			i = SIZE_MAX;
		}
	}
	if (!slot || address + size > MEMORY_BASE + MEMORY_SIZE)
		return 0;
	*slot = (struct region){ kind, address, size };
	return address;
}

void machine_path(char path[static 256], const char *kind, int number)
{
	const char *folder = getenv("TMPDIR");
	snprintf(path, 256, "%s/cudasim-%u-%s-%d", folder ? folder : "/tmp", geteuid(), kind,
		 number);
}

/* The start of the file $CUDASIM_CONTROL; harness/faults.py mirrors it. The log follows it. */
struct control {
	char step[48];
	atomic_int skip, times, stall, reached, logged, used_mib;
	char log[1024][48];
};

static struct control *control;

static void map_control(void)
{
	const char *path = getenv("CUDASIM_CONTROL");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	if (fd < 0)
		return;
	control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

static bool has_control(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, map_control);
	return control;
}

int machine_use_mib(int more)
{
	return has_control() ? atomic_fetch_add(&control->used_mib, more) + more : 0;
}

enum { STALL_IN_KERNEL = 2 };

/* A thread that waits for its vfork child sleeps as one does that waits for the driver's lock. */
static void *block_in_kernel(void *unused)
{
	pid_t parent = getpid(), child = (pid_t)syscall(SYS_clone, CLONE_VFORK, 0, 0, 0, 0);
	if (!child) {
		while (control->stall && getppid() == parent)
			machine_pause();
		_exit(0);
	}
	waitpid(child, NULL, __WCLONE);
	return unused;
}

bool step_fails(const char *name)
{
	if (!has_control())
		return false;
	snprintf(control->log[control->logged++ % 1024], sizeof control->log[0], "%s", name);
	if (strcmp(control->step, name) != 0 || control->skip-- > 0 || control->times-- <= 0)
		return false;
	bool stalls = control->stall;
	control->reached++;
	pthread_t blocked;
	if (control->stall == STALL_IN_KERNEL &&
	    !pthread_create(&blocked, NULL, block_in_kernel, NULL))
		pthread_join(blocked, NULL);
	while (control->stall)
		machine_pause();
	return !stalls;
}
