/*
 * The library that an attach loads into its target. For each daemon it has one thread, which sleeps
 * until it is asked, and ends when that daemon has left or died.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/hooks/recording.h"
#include "agent/service/capturer.h"
#include "agent/service/dispatch.h"
#include "agent/service/launches.h"
#include "agent/service/recorder.h"
#include "wire/startup.h"

/* short_nap is how long unloads stay blocked for a daemon that will retry its request. */
static const struct timespec short_nap = { .tv_nsec = 100000000 }, nap = { .tv_sec = 1 };
static const struct timespec doze = { .tv_nsec = CHANNEL_DOZING_NAP_NS },
			     tending = { .tv_nsec = 1000000 };
/* A dead daemon's request may still be in the driver, which another process's debugger can stall.
 */
enum { TURN_WAIT_S = 8, EXIT_WAIT_S = 2, NAPS_FOR_A_DAEMON = 3 };

static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;
static pid_t home;

struct opened {
	struct channel *channel;
	int fd;
};

static bool start_working(int patience_s)
{
	struct timespec limit;
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += patience_s;
	return !pthread_mutex_timedlock(&working, &limit);
}

/* libc.so does not export atexit(), but it does export __cxa_atexit(). */
int glibc_atexit(void (*handler)(void *), void *argument, void *owner) __asm__("__cxa_atexit");

/* Runs at exit, before the exit handlers of the driver and CUPTI, which were registered earlier. */
static void stop_for_good(void *unused)
{
	static bool has_stopped;
	(void)unused;
	if (getpid() != home || has_stopped || !start_working(EXIT_WAIT_S))
		return;
	has_stopped = true;
	recorder_drop();
	dispatch_stop_holding();
}

/* Serves the channel's request. Returns true if unloads stay blocked. */
static bool answer(struct channel *channel)
{
	if (!start_working(TURN_WAIT_S)) {
		channel->reply = (struct channel_reply){
			ERR_NO_FAST_ROUTE, .message = "the agent is busy, or the program is exiting"
		};
		return false;
	}
	static bool precedes_cupti;
	bool holding = dispatch_serve(channel);
	if (!precedes_cupti && recording_source() == SOURCE_CUPTI)
		precedes_cupti = !glibc_atexit(stop_for_good, NULL, NULL);
	pthread_mutex_unlock(&working);
	return holding;
}

static bool needs_tending(void)
{
	return recorder_is_running() || capturer_is_running();
}

static void tend(void)
{
	if (!needs_tending() || !start_working(TURN_WAIT_S))
		return;
	if (recorder_is_running())
		recorder_tend();
	capturer_tend();
	pthread_mutex_unlock(&working);
}

static void serve_daemon(struct channel *channel)
{
	bool holding = false, spin = false;
	double doze_until = 0;
	for (uint32_t last = 0; !daemon_has_gone(channel);) {
		tend();
		const struct timespec *rest = now_ms() < doze_until ? &doze
					      : needs_tending()	    ? &tending
								    : &nap;
		if (!futex_counter_wait(&channel->asked, last, spin, holding ? &short_nap : rest)) {
			spin = atomic_exchange(&channel->roused, false);
			if (holding)
				dispatch_stop_holding();
			holding = false;
			continue;
		}
		last = channel->asked.number;
		if (channel->request.op == CHANNEL_LEAVE)
			break;
		if (channel->request.op == CHANNEL_WRITE)
			doze_until = now_ms() + CHANNEL_DOZE_MS;
		holding = answer(channel);
		futex_counter_set(&channel->answered, last);
		spin = true;
	}
	if (holding)
		dispatch_stop_holding();
}

static void *serve(void *argument)
{
	struct opened opened = *(struct opened *)argument;
	free(argument);
	prctl(PR_SET_NAME, AGENT_THREAD);
	for (int naps = 0; naps < NAPS_FOR_A_DAEMON; naps++)
		if (futex_counter_wait(&opened.channel->asked, 0, true, &nap))
			break;
	close(opened.fd);
	serve_daemon(opened.channel);
	if (start_working(TURN_WAIT_S)) {
		dispatch_dismiss(opened.channel);
		pthread_mutex_unlock(&working);
	}
	munmap(opened.channel, sizeof *opened.channel);
	for (; capturer_is_running(); nanosleep(&short_nap, NULL))
		tend();
	return NULL;
}

/* Starts the agent's thread with all signals blocked, so that it gets none of the program's. */
static bool start_thread(struct opened opened)
{
	struct opened *copy = malloc(sizeof *copy);
	sigset_t all, old;
	pthread_t thread;
	if (!copy)
		return false;
	*copy = opened;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	bool started = pthread_create(&thread, NULL, serve, copy) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (started)
		pthread_detach(thread);
	else
		free(copy);
	return started;
}

static bool open_channel(int fd)
{
	if (ftruncate(fd, sizeof(struct channel)) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return false;
	struct channel *channel =
		mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel == MAP_FAILED)
		return false;
	madvise(channel, sizeof *channel, MADV_DONTFORK);
	channel->magic = CHANNEL_MAGIC;
	channel->features = (UINT64_C(1) << CHANNEL_OP_COUNT) - 1;
	bool started = start_thread((struct opened){ channel, fd });
	if (!started)
		munmap(channel, sizeof *channel);
	return started;
}

/* The library's entry point. */
__attribute__((visibility("default"))) void cudalive_agent_open(struct agent_opening *opening);
void cudalive_agent_open(struct agent_opening *opening)
{
	if (!home)
		glibc_atexit(stop_for_good, NULL, NULL);
	home = getpid();
	opening->fd = memfd_create("cudalive-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (opening->fd >= 0 && !open_channel(opening->fd)) {
		close(opening->fd);
		opening->fd = -1;
	}
}
