/* Errors are values: a stable code for scripts, and a message with the cause and the next step. */
#pragma once

#include "base/base.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_NO_DAEMON = 3,
	EXIT_CANNOT_ATTACH = 4,
	EXIT_STATE_UNKNOWN = 5,
	/* The verdicts of a trial or a replay. */
	EXIT_DIFFERENT = 6,
	EXIT_FAULTED = 7,
	EXIT_HUNG = 8,
};

/* Constant, JSON-RPC code, name, exit status. Codes and names never change. */
/* clang-format off */
#define ERROR_CODES(X) \
	X(ERR_PARSE, -32700, "parse_error", EXIT_FAILED) \
	X(ERR_INVALID_REQUEST, -32600, "invalid_request", EXIT_FAILED) \
	X(ERR_NO_METHOD, -32601, "method_not_found", EXIT_FAILED) \
	X(ERR_INVALID_PARAMS, -32602, "invalid_params", EXIT_USAGE) \
	X(ERR_INTERNAL, -32603, "internal_error", EXIT_FAILED) \
	X(ERR_LIMIT, 1000, "limit_exceeded", EXIT_FAILED) \
	X(ERR_NO_DAEMON, 1001, "no_daemon", EXIT_NO_DAEMON) \
	X(ERR_FILE, 1002, "file_error", EXIT_FAILED) \
	X(ERR_BAD_FORMAT, 1003, "bad_format", EXIT_FAILED) \
	X(ERR_NO_TOOL, 1004, "missing_tool", EXIT_FAILED) \
	X(ERR_CANCELLED, 1005, "cancelled", EXIT_FAILED) \
	X(ERR_NO_DRIVER, 1100, "no_driver", EXIT_CANNOT_ATTACH) \
	X(ERR_NO_DEBUGGER, 1101, "no_debugger_library", EXIT_CANNOT_ATTACH) \
	X(ERR_NO_PROCESS, 1102, "no_process", EXIT_CANNOT_ATTACH) \
	X(ERR_NOT_CUDA, 1103, "not_cuda", EXIT_CANNOT_ATTACH) \
	X(ERR_PTRACE, 1104, "ptrace_denied", EXIT_CANNOT_ATTACH) \
	X(ERR_NAMESPACE, 1105, "other_namespace", EXIT_CANNOT_ATTACH) \
	X(ERR_OTHER_LIBCUDA, 1106, "other_libcuda", EXIT_CANNOT_ATTACH) \
	X(ERR_MPS, 1107, "mps", EXIT_CANNOT_ATTACH) \
	X(ERR_OTHER_DEBUGGER, 1108, "other_debugger", EXIT_CANNOT_ATTACH) \
	X(ERR_STOPPED, 1109, "target_stopped", EXIT_CANNOT_ATTACH) \
	X(ERR_NOT_READY, 1110, "target_not_ready", EXIT_CANNOT_ATTACH) \
	X(ERR_NOT_ATTACHED, 1200, "not_attached", EXIT_FAILED) \
	X(ERR_AMBIGUOUS, 1201, "ambiguous", EXIT_FAILED) \
	X(ERR_NO_KERNEL, 1202, "no_kernel", EXIT_FAILED) \
	X(ERR_NOT_LOADED, 1203, "not_loaded", EXIT_FAILED) \
	X(ERR_OUT_OF_RANGE, 1204, "out_of_range", EXIT_FAILED) \
	X(ERR_MISMATCH, 1205, "bytes_differ", EXIT_FAILED) \
	X(ERR_NO_PATCH, 1206, "no_patch", EXIT_FAILED) \
	X(ERR_OVERLAP, 1207, "overlap", EXIT_FAILED) \
	X(ERR_MODULE_GONE, 1208, "module_gone", EXIT_FAILED) \
	X(ERR_BUSY, 1209, "busy", EXIT_FAILED) \
	X(ERR_OTHER_CODE, 1210, "other_code", EXIT_FAILED) \
	X(ERR_UNSAVED, 1211, "unsaved", EXIT_FAILED) \
	X(ERR_NO_VARIABLE, 1212, "no_variable", EXIT_FAILED) \
	X(ERR_NOT_RUNNING, 1213, "not_running", EXIT_FAILED) \
	X(ERR_ROUTE, 1300, "route_unproven", EXIT_FAILED) \
	X(ERR_DRIVER, 1301, "driver_error", EXIT_FAILED) \
	X(ERR_TIMEOUT, 1302, "timeout", EXIT_FAILED) \
	X(ERR_EXITED, 1303, "target_exited", EXIT_FAILED) \
	X(ERR_FAULTED, 1304, "gpu_fault", EXIT_FAILED) \
	X(ERR_NO_FAST_ROUTE, 1305, "no_fast_route", EXIT_FAILED) \
	X(ERR_CANNOT_ENCODE, 1500, "cannot_encode", EXIT_FAILED) \
	X(ERR_UNSAFE, 1501, "unsafe", EXIT_FAILED) \
	X(ERR_COMPILE, 1502, "compile_error", EXIT_FAILED) \
	X(ERR_INCOMPATIBLE, 1503, "incompatible", EXIT_FAILED) \
	X(ERR_UNTRUSTED, 1600, "untrusted_capture", EXIT_FAILED) \
	X(ERR_CHECK_FAILED, 1601, "check_failed", EXIT_FAILED) \
	X(ERR_STATE_UNKNOWN, 1400, "state_unknown", EXIT_STATE_UNKNOWN) \
	X(ERR_WORKER_LOST, 1401, "worker_lost", EXIT_STATE_UNKNOWN)
/* clang-format on */

enum error_code {
#define X(constant, number, name, status) constant = (number),
	ERROR_CODES(X)
#undef X
};

/* One allocation, released with free(). NULL stands for success. */
struct error {
	enum error_code code;
	char message[];
};

#define MUST_CHECK __attribute__((warn_unused_result))

/* Returns from the calling function when the expression gives an error. */
#define TRY(expression)                                                                            \
	do {                                                                                       \
		struct error *try_error = (expression);                                            \
		if (try_error)                                                                     \
			return try_error;                                                          \
	} while (0)

struct error *error_new(enum error_code code, const char *format, ...) PRINTF_LIKE(2, 3) MUST_CHECK
	__attribute__((returns_nonnull));

/* Puts text before the message. Consumes err, and passes NULL through. */
struct error *error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3) MUST_CHECK;

/* Returns `first` if it is an error, and then frees `second`. Otherwise returns `second`. */
struct error *error_first(struct error *first, struct error *second) MUST_CHECK;

const char *error_name(int code);
enum exit_status error_exit_status(int code);
