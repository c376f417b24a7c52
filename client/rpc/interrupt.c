#include "client/rpc/interrupt.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"

enum { PATIENCE_S = 5 };

static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
static struct sigaction earlier[ARRAY_SIZE(signals)];
static volatile sig_atomic_t daemon_socket, caught; /* the socket is -1 until the request is sent */

static void end_by_signal(void)
{
	signal(caught, SIG_DFL);
	raise(caught);
}

static void give_up(int number)
{
	static const char message[] = "cudaliv: the daemon has not answered yet; cudaliv patches "
				      "tells what is in place\n";
	(void)number;
	(void)!write(STDERR_FILENO, message, sizeof message - 1);
	end_by_signal();
}

static void ask_to_cancel(void)
{
	static const char request[] = "{\"jsonrpc\":\"2.0\",\"method\":\"request.cancel\"}\n";
	if (caught && daemon_socket >= 0)
		send(daemon_socket, request, sizeof request - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void on_signal(int number)
{
	if (caught) {
		give_up(number);
		return;
	}
	caught = number;
	ask_to_cancel();
	signal(SIGALRM, give_up);
	alarm(PATIENCE_S);
}

void interrupt_begin(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	daemon_socket = -1;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (sigaction(signals[i], NULL, &earlier[i]) == 0 &&
		    earlier[i].sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
}

void interrupt_note_sent(int socket)
{
	daemon_socket = socket;
	ask_to_cancel();
}

void interrupt_end(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &earlier[i], NULL);
	if (caught)
		alarm(0);
}

void interrupt_heed(void)
{
	if (!caught)
		return;
	fflush(stdout);
	end_by_signal();
}
