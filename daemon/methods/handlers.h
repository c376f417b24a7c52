/* One handler for each row of the method table, and what they share. */
#pragma once

#include "change/edit.h"
#include "change/group.h"
#include "change/targets.h"
#include "finder/monitor.h"
#include "inspector/arguments.h"
#include "inspector/warp_summary.h"
#include "linker/project.h"
#include "proto/jsonrpc.h"
#include "sass/encoding_table.h"
#include "timer/recorder.h"

enum { DEFAULT_LINGER_MS = 500 };

struct call;

/* Runs the method's handler, and releases everything that it has acquired except the result. */
typedef struct error *method_runner(struct call *call, const struct method *method);

/* Whatever a handler acquires through the functions below is released when it returns. */
struct call {
	json_t *params; /* checked against the table */
	json_t *result;
	struct target *target;
	bool begun;
	struct request request;	 /* all zero until call_open_request() */
	struct outcome *outcome; /* in a group, receives the ids of the patches; else NULL */
	struct error *no_agent;	 /* why this call's attach could not start the agent */
	bool is_in_group;
	struct words *timeline;	   /* in group.top, receives the trace events; else NULL */
	struct trial_share *share; /* in kernel.try; else NULL */
	method_runner *run;	   /* runs the nested calls that the handler makes */
};

#define METHOD(id, ...) struct error *handle_##id(struct call *call);
#include "proto/methods.def"
#undef METHOD

/* Locks the target that the parameters choose. A process that they name is attached if need be. */
struct error *call_lock(struct call *call);

/* Like call_lock(), but refuses a file. */
struct error *call_lock_live(struct call *call);

/* Locks the target and opens the call's request. If the request is open, only takes its lock. */
struct error *call_open_request(struct call *call);

/* Locks the target if it is not locked yet, and starts a command on it. */
struct error *call_begin(struct call *call, struct program **ret);
/* Like call_begin(), but with program_begin_quickly(). */
struct error *call_begin_quickly(struct call *call, struct program **ret);
void call_end(struct call *call);

/* Makes the process the call's target, and attaches to it with the defaults unless it is attached.
 */
struct error *call_attach(struct call *call, pid_t pid);

/* The steps of an attach: opening the process and its journal, starting or stopping the agent, and
 * reverting the probes that an earlier daemon has left. */
struct error *target_open(struct target *target);
struct error *call_choose_route(struct call *call, enum route allowed);
struct error *target_revert_orphans(struct target *target);

/* The routes that a name allows; all of them for NULL. */
struct error *route_parse(const char *name, enum route *ret);

/* Reports which route has served the call so far, and why the agent declined, if it did. */
struct live_report call_report(struct call *call);

/* The name of the route that has served the call's target so far. */
const char *call_route(struct call *call);

/* Whether the request is cancelled, or its client has gone. */
bool call_is_abandoned(void);

/* Makes a recorder from the "source" parameter. The call's request must be open. */
struct recorder call_recorder(struct call *call);

/* Makes a monitor for nan and catch. The call's request must be open. */
struct monitor call_monitor(struct call *call);

/* Returns the sender of progress notifications, or NULL unless the client has asked for them. */
const struct progress *call_progress(const struct call *call);

bool param_bool(const struct call *call, const char *name);
int64_t param_int(const struct call *call, const char *name, int64_t fallback);
const char *param_string(const struct call *call, const char *name);
void param_strings(const struct call *call, const char *name, struct words *ret);

/* The compiler flags for the file in "path": from compile_commands.json, and then from "flags". */
struct error *param_flags(const struct call *call, struct flags *flags);
struct change_options param_change_options(const struct call *call);

enum strategy_choice param_strategy(const struct call *call);

/* Refuses a path that names one file for the client and another for the daemon. */
struct error *check_absolute(const char *path);

/* Reads the "ids" parameter. The caller frees the ids. */
struct id_list param_ids(const struct call *call);

json_t *json_address(uint64_t address);
json_t *json_hex(const void *data, size_t size);
json_t *json_one_line(const char *message);
json_t *json_ids(const struct id_list *list);
json_t *json_place(const char *mangled, uint64_t base, uint64_t offset);
json_t *json_patch(const struct patch *patch);
/* Formats a launch shape as command-line flags; NULL for an empty shape. */
json_t *json_shape(const struct shape_text *shape);

/* Reads the members "grid", "block" and so on. The strings still belong to the object. */
struct shape_text member_shape(json_t *object);
void set_member_shape(json_t *object, const struct shape_text *shape);

/* Warns if queued launches or a graph may still run earlier code after a redirect has changed. */
void warn_of_rules(json_t *result, const struct commit_result *commit);
json_t *json_probe(const struct probe *probe);
json_t *json_words(const struct words *words);
json_t *json_launch(const struct catalog *catalog, const struct launch_info *launch);
json_t *json_instruction(const struct warp_group *group);
json_t *json_arguments(const struct arguments *arguments);
json_t *json_index(struct triple index);
json_t *json_value(const struct datatype *type, const void *bytes);

/* Adds to the "warnings" of a result, which must exist. */
void add_warning(json_t *result, const char *format, ...) PRINTF_LIKE(2, 3);

void set_warnings(json_t *result, const struct words *warnings);

/* These set the result of a change that has written nothing, or that has been committed. */
void report_unchanged(struct call *call);
void report_commit(struct call *call, const struct change_options *options,
		   const struct patch *patch, const struct commit_result *done);

/* Sets the result of an edit. The call's request must be open. */
void call_report_edit(struct call *call, const struct edit_result *result);

/* code.write, when it is given something other than bytes. */
struct error *call_rewrite(struct call *call);

/* The "text" parameter, or the text in the file that "path" names. The caller frees it. */
struct error *param_text(const struct call *call, char **ret);

/* target.detach, for a file. */
struct error *call_close_file(struct call *call);

/* Adds the project's replacements and warnings to the result, which must have "warnings". */
void call_report_replacements(struct call *call, const struct project *project);
