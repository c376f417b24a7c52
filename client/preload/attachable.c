/*
 * The library that cudaliv run preloads. Once a process has loaded libcuda, the same user's
 * debuggers may attach to it and to its forks. Every other process keeps Yama's restriction.
 */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>

#include "client/preload/startup.h"

static bool is_open;

static void set_tracer(unsigned long tracer)
{
	int saved = errno;
	/* This fails where there is no Yama, and then nothing is needed. */
	prctl(PR_SET_PTRACER, tracer);
	errno = saved;
}

static void allow_debuggers(void)
{
	set_tracer(PR_SET_PTRACER_ANY);
}

static int is_libcuda(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	return strncmp(basename(object->dlpi_name), "libcuda.so", strlen("libcuda.so")) == 0;
}

/*
 * The _init of every shared library calls __gmon_start__ if that symbol is defined. This function
 * therefore notices libcuda whether it is linked, opened with dlopen or needed by another library,
 * which a wrapper around dlopen would not. The loader runs one _init at a time.
 */
__attribute__((visibility("default"))) void on_library_load(void) __asm__("__gmon_start__");
void on_library_load(void)
{
	if (is_open || !dl_iterate_phdr(is_libcuda, NULL))
		return;
	is_open = true;
	allow_debuggers();
	pthread_atfork(NULL, NULL, allow_debuggers);
	startup_hook_driver();
}

/* The ptrace permission does not survive a fork, but it does survive an exec. */
__attribute__((constructor)) static void on_start(void)
{
	startup_read_environment();
	on_library_load();
	if (!is_open)
		set_tracer(0);
}
