/* Preloaded in place of Yama: appends "PID open" or "PID closed" to $PTRACER_LOG at each setting.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, ...)
{
	va_list list;
	va_start(list, option);
	unsigned long value = va_arg(list, unsigned long);
	va_end(list);
	FILE *log = option == PR_SET_PTRACER ? fopen(getenv("PTRACER_LOG"), "ae") : NULL;
	if (!log)
		return (int)syscall(SYS_prctl, option, value, 0, 0, 0);
	fprintf(log, "%d %s\n", getpid(), value == PR_SET_PTRACER_ANY ? "open" : "closed");
	return fclose(log);
}
