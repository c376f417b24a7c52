#include "client/parse/table.h"

#include "client/commands/actions.h"
#include "client/commands/edit.h"
#include "client/commands/export.h"
#include "client/commands/group.h"
#include "client/commands/probe.h"
#include "client/commands/replace.h"
#include "client/commands/sass.h"
#include "client/commands/top.h"
#include "client/commands/trial.h"
#include "client/print/print.h"

/* clang-format off */
#define FLAGS(...) (const struct flag[]){ __VA_ARGS__, { 0 } }
#define WAITING { "now", NULL, "now" }, { "timeout", "MS", "timeout_ms" }
#define MANY(all) { "match", "NAME", NULL, "do this in every process that has this name, or this text in its command line" }, \
	{ all, NULL, NULL, "do this in every CUDA process of this user" }
#define TIME_SOURCE { "source", "SOURCE", "source" }
#define NO_DATABASE { "no-database", NULL, "no_database" }
#define SHAPE { "grid", "EXPRESSIONS", "grid" }, { "block", "EXPRESSIONS", "block" }, { "shared", "EXPRESSION", "shared" }, \
	{ "cluster", "EXPRESSIONS", "cluster" }, { "args", "EXPRESSIONS", "args" }, { "strategy", "STRATEGY", "strategy" }, \
	{ "set", "NAME=VALUE", "set" }
#define NO_CHECK { "no-check", NULL, "no_check" }
#define WHICH_LAUNCH { "if", "CONDITION", "if" }, { "timeout", "MS", "timeout_ms" }
#define WHOSE { "as", "TYPE", "type" }, { "kernel", "KERNEL", "kernel" }, { "block", "INDEX", "block" }, { "thread", "INDEX", "thread" }

const struct command commands[] = {
	{ "ps", "", METHOD_processes, .print = print_processes },
	{ "attach", "PID | --match NAME", METHOD_attach, .operands = { "pid" },
	  .flags = FLAGS({ "match", "NAME", "match" }, { "hold", NULL, "hold" }, { "linger", "MS", "linger_ms" },
			 { "reserve", "MIB", "reserve_mib" }, { "fast", NULL, "fast" }, { "route", "ROUTE", "route" }),
	  .print = print_attach },
	{ "open", "FILE", METHOD_open, .operands = { "path" }, .flags = FLAGS({ "arch", "ARCH", "arch" }),
	  .prepare = prepare_path, .print = print_open },
	{ "kernels", "[PATTERN]", METHOD_kernels, .operands = { "pattern" },
	  .flags = FLAGS({ "loaded", NULL, "loaded" }, { "functions", NULL, "functions" },
			 { "all", NULL, NULL, "also list the kernels that are not loaded yet, which are hidden on a terminal" },
			 { "names", NULL, NULL, "print only each kernel's short name, or its mangled name if the short name is ambiguous" }),
	  .run = run_kernels, .print = print_kernels },
	{ "read", "PLACE [LENGTH]", METHOD_read, .operands = { "at", "length" },
	  .flags = FLAGS({ "original", NULL, "original" }), .print = print_read },
	{ "disasm", "KERNEL", METHOD_disassemble, .operands = { "kernel" }, .print = print_listing },
	{ "write", "PLACE [HEX [PLACE HEX]...]", METHOD_write, .operands = { "at" },
	  .flags = FLAGS({ "file", "FILE", NULL, "take the bytes from a file, raw or as hex text (- is standard input)" },
			 { "expect", "HEX", "expect" }, WAITING, { "no-flush", NULL, "no_flush" },
			 { "asm", "TEXT", "asm" }, { "insert", NULL, "insert" }, { "nop", NULL, "nop" }, { "flip-bit", "BIT", "flip_bit" },
			 { "control", "FIELDS", "control" }, { "force", NULL, "force" }, MANY("all")),
	  .prepare = prepare_write, .print = print_change },
	{ "edit", "KERNEL", METHOD_edit, "Change a kernel's SASS in $VISUAL or $EDITOR", .operands = { "kernel" },
	  .flags = FLAGS({ "file", "FILE", NULL, "take the edited listing from a file (- is standard input)" },
			 { "dry-run", NULL, "dry_run" }, { "force", NULL, "force" }, WAITING),
	  .run = run_edit, .print = print_edit },
	{ "replace", "[KERNEL] FILE [-- NVCC-FLAG...]", METHOD_replace, .operands = { "path" },
	  .flags = FLAGS({ "from", "NAME", "from" }, { "dry-run", NULL, "dry_run" }, { "force", NULL, "force" },
			 { "same-launch", NULL, "same_launch" }, SHAPE, NO_DATABASE, WAITING, MANY("all"),
			 { "wait", NULL, "wait" }, NO_CHECK),
	  .prepare = prepare_replace, .print = print_change },
	{ "watch", "FILE [-- NVCC-FLAG...]", METHOD_replace, "Watch a file, and replace the kernels and functions that change at each save",
	  .operands = { "path" },
	  .flags = FLAGS({ "dry-run", NULL, "dry_run" }, { "force", NULL, "force" }, { "same-launch", NULL, "same_launch" },
			 SHAPE, NO_DATABASE, WAITING, NO_CHECK),
	  .prepare = prepare_watch, .run = run_watch },
	{ "try", "[KERNEL|CAPTURE] FILE [-- NVCC-FLAG...]", METHOD_try, .operands = { "path" },
	  .flags = FLAGS({ "rtol", "SHARE", "rtol" }, { "atol", "AMOUNT", "atol" }, { "as", "TYPE", "types" },
			 { "apply", NULL, "apply" }, { "sweep", "SETTINGS", "sweep" }, { "limit", "MS", "limit_ms" }, WHICH_LAUNCH,
			 { "from", "NAME", "from" }, { "force", NULL, "force" }, { "same-launch", NULL, "same_launch" }, SHAPE,
			 NO_DATABASE),
	  .prepare = prepare_try, .print = print_try, .verdict = verdict_try },
	{ "capture", "KERNEL -o FILE", METHOD_capture, .operands = { "kernel" },
	  .flags = FLAGS({ "output", "FILE", "path", "the file to write; an existing file is overwritten only if it is a capture", .letter = 'o' },
			 { "count", "COUNT", "count" }, WHICH_LAUNCH),
	  .prepare = prepare_capture, .print = print_captures },
	{ "replay", "CAPTURE", METHOD_COUNT, "Run a captured launch in a plain process, for ncu, compute-sanitizer or cuda-gdb",
	  .prepare = exec_replay },
	{ "warps", "[KERNEL]", METHOD_warps, .operands = { "kernel" }, .print = print_warps },
	{ "args", "KERNEL", METHOD_arguments, .operands = { "kernel" }, .flags = FLAGS({ "timeout", "MS", "timeout_ms" }),
	  .print = print_arguments },
	{ "peek", "DATA [COUNT]", METHOD_peek, .operands = { "at", "count" }, .flags = FLAGS(WHOSE), .print = print_data },
	{ "poke", "DATA VALUE...", METHOD_poke, .operands = { "at", "values" }, .flags = FLAGS(WHOSE), .print = print_data },
	{ "probe", "PLACE|FILE:LINE... [-- NVCC-FLAG...]", METHOD_probe,
	  .flags = FLAGS({ "count", NULL, NULL, "count the threads that reach the place (every probe does this)" },
			 { "print", "VALUES", "print" }, { "if", "CONDITION", "if" },
			 { "call", "FILE:NAME", NULL, "call this __device__ function of a CUDA C++ file" },
			 { "registers", "LIST", "registers" }, NO_DATABASE, { "keep-going", NULL, "keep_going" },
			 { "dry-run", NULL, "dry_run" }, { "force", NULL, "force" }, { "timeout", "MS", "timeout_ms" }),
	  .prepare = prepare_probe, .print = print_probe, .verdict = verdict_probe },
	{ "probes", "", METHOD_probes, .print = print_probes },
	{ "trace", "[PATCH...]", METHOD_trace, .operands = { "ids" },
	  .flags = FLAGS({ "limit", "RECORDS", "limit" }, { "for", "TIME", "duration_ms" }), .run = run_trace },
	{ "top", "", METHOD_top,
	  .flags = FLAGS({ "for", "TIME", "duration_ms" }, TIME_SOURCE,
			 { "trace", "FILE", "trace", "time every launch, and write a timeline for Perfetto to this file" },
			 { "match", "NAME", NULL, "show a column for each process that has this name, or this text in its command line" }),
	  .prepare = prepare_top, .run = run_top, .print = print_top, .verdict = verdict_group },
	{ "nan", "[KERNEL]", METHOD_nan, .operands = { "kernel" },
	  .flags = FLAGS({ "inf", NULL, "inf" }, { "for", "TIME", "duration_ms" }, { "timeout", "MS", "timeout_ms" },
			 { "dry-run", NULL, "dry_run" }),
	  .print = print_nan },
	{ "catch", "", METHOD_catch, .flags = FLAGS({ "for", "TIME", "duration_ms" }), .print = print_catch },
	{ "time", "KERNEL", METHOD_time, .operands = { "kernel" },
	  .flags = FLAGS({ "launches", "COUNT", "launches" }, { "timeout", "MS", "timeout_ms" }, TIME_SOURCE),
	  .print = print_time },
	{ "compare", "PATCH", METHOD_compare, .operands = { "patch" },
	  .flags = FLAGS({ "kernel", "KERNEL", "kernel" }, { "rounds", "COUNT", "rounds" }, { "launches", "COUNT", "launches" },
			 { "timeout", "MS", "timeout_ms" }, TIME_SOURCE),
	  .print = print_comparison },
	{ "flush", "", METHOD_flush, .flags = FLAGS({ "method", "METHOD", "method" }), .print = print_flush },
	{ "patches", "", METHOD_patches, .print = print_patches },
	{ "diff", "[KERNEL]", METHOD_diff, .operands = { "kernel" }, .print = print_diff },
	{ "revert", "PATCH... | --all", METHOD_revert, .operands = { "ids" },
	  .flags = FLAGS({ "all", NULL, "all" }, WAITING, MANY("everywhere")), .print = print_revert },
	{ "export", "[FILE]", METHOD_export,
	  .flags = FLAGS({ "patch", "PATCH", "ids", "export only this patch; may be repeated" },
			 { "force", NULL, NULL, "overwrite FILE even if it is not a patch file" }),
	  .prepare = prepare_file_operand, .run = run_export, .print = print_json },
	{ "apply", "FILE", METHOD_apply, .flags = FLAGS(WAITING, MANY("all"), { "wait", NULL, "wait" }),
	  .prepare = prepare_apply, .print = print_change },
	{ "save", "FILE", METHOD_save, .operands = { "path" }, .flags = FLAGS({ "kernel", "KERNEL", "kernel" }),
	  .prepare = prepare_path, .print = print_save },
	{ "asm", "[FILE]", METHOD_assemble,
	  .flags = FLAGS({ "arch", "ARCH", "arch" }, { "address", "ADDRESS", "address" }, { "keep-going", NULL, "keep_going" }),
	  .prepare = prepare_asm, .print = print_assembled, .verdict = verdict_assembled },
	{ "status", "", METHOD_status, .flags = FLAGS({ "quick", NULL, "quick" }),
	  .print = print_status, .verdict = verdict_status },
	{ "detach", "[PID]", METHOD_detach, .operands = { "pid" },
	  .flags = FLAGS({ "revert", NULL, "revert" }, WAITING), .print = print_detach },
	{ "doctor", "[PID]", METHOD_doctor, .operands = { "pid" },
	  .flags = FLAGS({ "self-test", NULL, "self_test" }, { "route", "ROUTE", "route" }), .print = print_doctor, .verdict = verdict_doctor },
	{ "run", "-- COMMAND [ARGUMENT]...", METHOD_COUNT,
	  "Start a program so that it and its children can be attached where Linux restricts ptrace (Yama)",
	  .flags = FLAGS({ "apply", "FILE", NULL, "apply this patch file in each process that uses CUDA, before its first launch; may be repeated",
			   .repeats = true }),
	  .prepare = exec_attachable },
	{ "shutdown", "", METHOD_stop, .run = run_shutdown, .print = print_shutdown },
};
/* clang-format on */

const size_t command_count = ARRAY_SIZE(commands);

const struct command *command_find(const char *name)
{
	for (size_t i = 0; i < command_count; i++)
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
	return NULL;
}

const char *command_summary(const struct command *command)
{
	return command->summary ? command->summary : methods[command->method].summary;
}

bool command_takes_pid(const struct command *command)
{
	return command->method < METHOD_COUNT && field_find(methods[command->method].params, "pid");
}

bool command_takes_match(const struct command *command)
{
	for (const struct flag *flag = command->flags; flag && flag->name; flag++)
		if (strcmp(flag->name, "match") == 0)
			return false;
	return command_takes_pid(command);
}
