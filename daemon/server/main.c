/* cudalived: its options, its event loop and its shutdown. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend/link.h"
#include "change/targets.h"
#include "change/waiter.h"
#include "config.h"
#include "methods/dispatch.h"
#include "methods/unsaved.h"
#include "proto/methods.h"
#include "sass/scratch.h"
#include "server/connections.h"
#include "server/listener.h"
#include "wire/startup.h"

/* At shutdown, cancelled calls get DRAIN_MS to end, or FINISH_MS while dispatch_must_finish(). */
enum { DRAIN_MS = 3000, FINISH_MS = 120000, DRAIN_TICK_US = 2000 };

static const char usage[] =
	"usage: cudalived [OPTION...]\n"
	"Serve cudaliv and other JSON-RPC clients on a unix socket, in the foreground.\n\n"
	"  --socket PATH           listen there (default: $CUDALIVE_SOCKET, else in "
	"$XDG_RUNTIME_DIR)\n"
	"  --idle-exit SECONDS     end after this long with no target and no client\n"
	"  --driver-timeout-ms MS  how long to wait for the driver in one step (default 45000)\n"
	"  -h, --help              show this help\n"
	"  --version               show the release\n";

static struct {
	struct event_base *loop;
	struct listener listener;
	struct event *accepting, *tick;
	uint64_t idle_exit_s;
	double last_use, stopped_at;
} server;

static void on_connect(evutil_socket_t socket, short what, void *unused)
{
	(void)what;
	(void)unused;
	int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	server.last_use = now_ms();
	if (fd >= 0)
		connections_accept(server.loop, fd);
}

static void on_stop(evutil_socket_t signal, short what, void *unused)
{
	(void)signal;
	(void)what;
	(void)unused;
	if (server.listener.socket < 0)
		return;
	event_del(server.accepting);
	listener_close(&server.listener);
	connections_drain();
	server.stopped_at = now_ms();
	event_add(server.tick, &(struct timeval){ .tv_usec = DRAIN_TICK_US });
}

static void start_accepting(void)
{
	if (server.accepting)
		event_free(server.accepting);
	server.accepting = event_new(server.loop, server.listener.socket, EV_READ | EV_PERSIST,
				     on_connect, NULL);
	event_add(server.accepting, NULL);
	fprintf(stderr, "cudalived: listening on %s\n", server.listener.address.sun_path);
}

/* Recreates a removed socket. An unreachable daemon would keep its targets from other daemons. */
static bool stay_reachable(void)
{
	struct listener fresh;
	if (listener_is_reachable(&server.listener))
		return true;
	autofree struct error *err = listener_renew(&server.listener, &fresh);
	if (err) {
		fprintf(stderr, "cudalived: ending, since its socket was removed: %s\n",
			err->message);
		return false;
	}
	event_del(server.accepting);
	listener_close(&server.listener);
	server.listener = fresh;
	start_accepting();
	return true;
}

static void keep_unsaved(void)
{
	CLEANUP(words_free) struct words kept = { 0 };
	CLEANUP(words_free) struct words busy = { 0 };
	autofree struct error *err = unsaved_keep_all(&kept, &busy);
	for (size_t i = 0; i < kept.count; i++)
		fprintf(stderr, "cudalived: unsaved patches are kept in %s\n", kept.items[i]);
	if (err)
		fprintf(stderr, "cudalived: %s\n", err->message);
}

static void on_tick(evutil_socket_t fd, short what, void *unused)
{
	if (server.listener.socket >= 0) {
		targets_drop_idle_replays();
		if (connections_count() || !targets_empty())
			server.last_use = now_ms();
		bool idle = server.idle_exit_s &&
			    now_ms() - server.last_use > (double)server.idle_exit_s * 1000;
		if (idle || !stay_reachable())
			on_stop(fd, what, unused);
	} else if (connections_drain()) {
		event_base_loopbreak(server.loop);
	} else if (now_ms() > server.stopped_at + (dispatch_must_finish() ? FINISH_MS : DRAIN_MS)) {
		keep_unsaved();
		/* The workers finish or drop their writes, and detach, by themselves. */
		_exit(EXIT_DONE);
	}
}

static void serve(void)
{
	static const int stop_signals[] = { SIGTERM, SIGINT, SIGHUP };
	struct event *signals[ARRAY_SIZE(stop_signals)];
	server.loop = event_base_new();
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		signals[i] = evsignal_new(server.loop, stop_signals[i], on_stop, NULL);
		event_add(signals[i], NULL);
	}
	server.tick = event_new(server.loop, -1, EV_PERSIST, on_tick, NULL);
	server.last_use = now_ms();
	event_add(server.tick, &(struct timeval){ .tv_sec = 1 });
	start_accepting();

	event_base_dispatch(server.loop);

	keep_unsaved();
	/*
	 * The connections close last, so that a client that waits for the close knows that the
	 * targets are detached.
	 */
	waiters_end();
	targets_close_all();
	connections_close_all();
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		event_free(signals[i]);
	event_free(server.accepting);
	event_free(server.tick);
	event_base_free(server.loop);
}

static int print_all(const char *text)
{
	if (fputs(text, stdout) >= 0 && fflush(stdout) == 0)
		return EXIT_DONE;
	perror("cudalived: the output was lost");
	return EXIT_FAILED;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "idle-exit", required_argument, NULL, 'i' },
		{ "driver-timeout-ms", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	const char *path = NULL;
	uint64_t timeout_ms = (uint64_t)link_timeout_ms;
	bool valid = true;
	targets_before_unlock = waiter_tend;
	for (int option; valid && (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option == 'h' || option == 'v')
			return print_all(option == 'h' ? usage
						       : "cudalived " CUDALIVE_VERSION "\n");
		if (option == 's')
			path = optarg;
		else
			valid = option != '?' &&
				number_parse(optarg,
					     option == 'i' ? &server.idle_exit_s : &timeout_ms);
	}
	if (!valid || optind < argc || !timeout_ms) {
		fprintf(stderr, "cudalived: '%s' is not valid here; see cudalived --help\n",
			argv[valid && optind < argc ? optind : optind - 1]);
		return EXIT_USAGE;
	}
	link_timeout_ms = (double)timeout_ms;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/*
	 * With this variable, cudalive-gpu would wait for an attach, while an attach may be waiting
	 * for cudalive-gpu.
	 */
	unsetenv(APPLY_VARIABLE);
	json_object_seed(0);
	autofree struct error *err = listener_open(&server.listener, path);
	if (err) {
		fprintf(stderr, "cudalived: %s\n", err->message);
		return EXIT_FAILED;
	}
	scratch_sweep();
	serve();
	return EXIT_DONE;
}
