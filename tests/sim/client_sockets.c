/* The debugger library's sockets. Each race that the real one can lose is lost here every time. */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client.h"

static int port, ours, theirs, inbox;

static int open_socket(int domain, int type)
{
	int fd = socket(domain, type | SOCK_CLOEXEC, 0);
	if (fd < 0)
		abort();
	return fd;
}

static void open_port(void)
{
	struct sockaddr_in anywhere = { AF_INET };
	port = open_socket(AF_INET, SOCK_STREAM);
	if (bind(port, (struct sockaddr *)&anywhere, sizeof anywhere) || listen(port, 1))
		abort();
}

static void greet(void)
{
	struct sockaddr_un name = { AF_UNIX };
	sprintf(name.sun_path + 1, "nv_target_process_%u_%u", cudbgApiClientPid, cudbgSessionId);
	int listener = open_socket(AF_UNIX, SOCK_STREAM);
	ours = open_socket(AF_UNIX, SOCK_STREAM);
	if (bind(listener, (struct sockaddr *)&name, sizeof name) || listen(listener, 1) ||
	    connect(ours, (struct sockaddr *)&name, sizeof name) || send(ours, "", 1, 0) != 1)
		abort();
	theirs = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	close(listener);
}

static bool has_message(int fd, int flags)
{
	return recv(fd, &(char){ 0 }, 1, flags) == 1;
}

void client_sockets_open(pid_t target)
{
	struct sockaddr_un name = { AF_UNIX };
	sprintf(name.sun_path + 1, "nv_target_process_uds_%d", target);
	open_port();
	greet();
	inbox = open_socket(AF_UNIX, SOCK_DGRAM);
	if (!step_fails("detach descriptor"))
		sendto(inbox, "", 1, 0, (struct sockaddr *)&name, sizeof name);
	if (bind(inbox, (struct sockaddr *)&name, sizeof name))
		abort();
}

bool client_sockets_have_greeted(bool wait)
{
	return has_message(theirs, wait ? 0 : MSG_DONTWAIT);
}

bool client_sockets_can_detach(void)
{
	return has_message(inbox, MSG_DONTWAIT | MSG_PEEK);
}

void client_sockets_close(void)
{
	close(port);
	close(ours);
	close(theirs);
	close(inbox);
}
