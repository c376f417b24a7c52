/* Preloaded by cudaliv run: lets the same user's debuggers attach to a process and its forks. */
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

static void allow_debuggers(void)
{
	int saved = errno;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	errno = saved;
}

__attribute__((constructor)) static void on_load(void)
{
	allow_debuggers();
	pthread_atfork(NULL, NULL, allow_debuggers);
}
