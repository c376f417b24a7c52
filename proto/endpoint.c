#include "proto/endpoint.h"

#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static char *default_path(void)
{
	const char *runtime = env_value("XDG_RUNTIME_DIR");
	struct stat folder;
	/* su and sudo pass on the XDG_RUNTIME_DIR of the user who called them. */
	if (runtime && stat(runtime, &folder) == 0 && folder.st_uid == geteuid())
		return xasprintf("%s/cudalive.sock", runtime);
	autofree char *own = folder_without_home();
	return path_under(own, "cudalive.sock");
}

static char *absolute(const char *path)
{
	autofree char *here = *path == '/' ? NULL : getcwd(NULL, 0);
	return here ? xasprintf("%s/%s", here, path) : xstrdup(path);
}

struct error *endpoint_find(const char *chosen, struct sockaddr_un *ret)
{
	if (!chosen)
		chosen = env_value("CUDALIVE_SOCKET");
	autofree char *path = chosen ? absolute(chosen) : default_path();
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof ret->sun_path)
		return error_new(ERR_NO_DAEMON,
				 "the socket's path %s is longer than %zu bytes; set "
				 "CUDALIVE_SOCKET to a shorter one",
				 path, sizeof ret->sun_path - 1);
	memcpy(ret->sun_path, path, strlen(path));
	struct error *err = error_prefix(folder_make_private(dirname(path)),
					 "no place for the socket (CUDALIVE_SOCKET sets it): ");
	if (err)
		err->code = ERR_NO_DAEMON;
	return err;
}

bool endpoint_peer_is_us(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       peer.uid == geteuid();
}
