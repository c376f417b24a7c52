/* The methods about the daemon itself. */
#include <signal.h>
#include <unistd.h>

#include "methods/handlers.h"

struct error *handle_discover(struct call *call)
{
	call->result = methods_describe();
	return NULL;
}

struct error *handle_stop(struct call *call)
{
	kill(getpid(), SIGTERM);
	call->result = json_pack("{si}", "pid", getpid());
	return NULL;
}
