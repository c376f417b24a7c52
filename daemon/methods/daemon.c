/* The methods about the daemon itself. */
#include <signal.h>
#include <unistd.h>

#include "methods/handlers.h"
#include "methods/unsaved.h"

struct error *handle_discover(struct call *call)
{
	call->result = methods_describe();
	return NULL;
}

/* Nothing is left to do: the previous request has already seen the cancel and ended. */
struct error *handle_cancel(struct call *call)
{
	call->result = json_object();
	return NULL;
}

struct error *handle_stop(struct call *call)
{
	CLEANUP(words_free) struct words kept = { 0 };
	CLEANUP(words_free) struct words busy = { 0 };
	autofree struct error *err = unsaved_keep_all(&kept, &busy);
	if (err)
		return error_new(
			ERR_UNSAVED,
			"%s. The daemon goes on; run cudaliv save, export or detach --revert first",
			err->message);
	json_t *paths = json_array();
	for (size_t i = 0; i < kept.count; i++)
		json_array_append_new(paths, json_printable(kept.items[i]));
	call->result = json_pack("{si so s[]}", "pid", getpid(), "kept", paths, "warnings");
	autofree char *folder = unsaved_folder();
	for (size_t i = 0; i < busy.count; i++)
		add_warning(call->result, "%s is in use; any unsaved patches of it go to %s",
			    busy.items[i], folder);
	kill(getpid(), SIGTERM);
	return NULL;
}
