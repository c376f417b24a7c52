#include "backend/fault_marks.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "wire/fault_mark.h"

static double in_seconds(struct timespec time)
{
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* /proc rounds a start time down to clock ticks since the boot. This gives the tick's end. */
static double wall_time_of(uint64_t start_time)
{
	struct timespec wall, since_boot;
	clock_gettime(CLOCK_REALTIME, &wall);
	clock_gettime(CLOCK_BOOTTIME, &since_boot);
	return in_seconds(wall) - in_seconds(since_boot) +
	       (double)(start_time + 1) / (double)sysconf(_SC_CLK_TCK);
}

struct error *fault_marks_check(const struct wire_status *status, pid_t pid, uint64_t start_time)
{
	for (uint32_t ordinal = 0; ordinal < status->gpu_count; ordinal++) {
		autofree char *path = fault_mark_path(&status->gpus[ordinal]);
		struct stat mark;
		if (wire_may_use_gpu(status, ordinal) && !stat(path, &mark) &&
		    in_seconds(mark.st_mtim) > wall_time_of(start_time))
			return error_new(
				ERR_DRIVER,
				"this needs the debugger, but new code has faulted in a sandbox "
				"beside process %d, and after that the debugger can stop the whole "
				"GPU for 30 s. Commands that need no debugger still work. To take "
				"the risk, run cudaliv attach %d --route debugger",
				pid, pid);
	}
	return NULL;
}
