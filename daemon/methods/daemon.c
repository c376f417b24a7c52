/* The methods about the daemon itself. */
#include <signal.h>
#include <unistd.h>

#include "methods/handlers.h"

struct error *handle_discover(struct call *call)
{
	call->result = methods_describe();
	return NULL;
}

/* Its turn comes when the request before it has ended, which is where it had its effect. */
struct error *handle_cancel(struct call *call)
{
	call->result = json_object();
	return NULL;
}

struct error *handle_stop(struct call *call)
{
	kill(getpid(), SIGTERM);
	call->result = json_pack("{si}", "pid", getpid());
	return NULL;
}
