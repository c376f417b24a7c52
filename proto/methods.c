#include "proto/methods.h"

/* clang-format off */
#define FIELDS(...) (const struct field[]){ __VA_ARGS__, { 0 } }
#define NOTHING (const struct field[]){ { 0 } }

#define AT_SUMMARY "a kernel's name or an address, with an optional +OFFSET"
#define TARGET { "pid", FIELD_INT, "the process or open file to work on, if there are several; attaches to it if needed", .least = 1, .most = INT32_MAX }
#define EXPECT { "expect", FIELD_HEX, "write only if the code currently holds these bytes" }
#define NOW { "now", FIELD_BOOL, "do not wait for warps to leave the changed instructions" }
#define TIMEOUT { "timeout_ms", FIELD_INT, "how long to wait for warps to leave the changed instructions (default 5000 ms)", .most = 600000 }
#define PROGRESS { "progress", FIELD_BOOL, "send progress notifications, such as while the assembler learns encodings" }
#define FORCE { "force", FIELD_BOOL, "skip the static checks of registers, branch targets and instruction timing" }
#define TEXT_PATH { "path", FIELD_STRING, "a file with the text, for more than a message can hold" }
#define WARNINGS { "warnings", FIELD_STRINGS, "what the user should know" }
#define DRY_RUN { "dry_run", FIELD_BOOL, "check, and write nothing" }
#define ROUTE { "route", FIELD_STRING, "how the target was reached: agent, file, or debugger if the debugger did any of the work" }
#define CHANGE \
	{ "patch", FIELD_OBJECT, "the new patch; null when nothing was written", .fields = patch_fields }, \
	{ "flushed", FIELD_BOOL, "whether the new code is what runs from now on" }, \
	{ "suspensions", FIELD_INT, "how often the GPU was suspended to find the moment" }, \
	ROUTE, WARNINGS
#define SOURCE \
	{ "path", FIELD_STRING, "the absolute path of CUDA C++, PTX, or a cubin, fatbin, object, library or program", .required = true }, \
	{ "flags", FIELD_STRINGS, "nvcc flags, added after those from compile_commands.json" }, \
	{ "folder", FIELD_STRING, "the base of relative paths in the flags; by default the file's folder" }
#define COMPILING \
	{ "no_database", FIELD_BOOL, "do not take compiler flags from compile_commands.json" }, \
	{ "environment", FIELD_STRINGS, "NAME=VALUE for each of NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS, NVCC_CCBIN, CPATH and CPLUS_INCLUDE_PATH that is set; by default the daemon's" }
#define SHAPE \
	{ "grid", FIELD_STRING, "the new kernel's grid size: up to three expressions over the old launch, as in 'grid.x*2'" }, \
	{ "block", FIELD_STRING, "the new kernel's block size: up to three expressions" }, \
	{ "shared", FIELD_STRING, "the new kernel's dynamic shared memory in bytes: one expression" }, \
	{ "cluster", FIELD_STRING, "the new kernel's cluster size: up to three expressions" }, \
	{ "args", FIELD_STRING, "the new kernel's arguments: one expression for each parameter" }
#define FROM { "from", FIELD_STRING, "the new code's name in the file, if it differs from the name of the kernel it replaces" }
#define FORCE_POINTERS { "force", FIELD_BOOL, "go on even if function pointers change value; safe only if the program has stored none" }
#define SAME_LAUNCH { "same_launch", FIELD_BOOL, "assert that the program's launch configuration suits the new code, where cudalive cannot verify that" }
#define STRATEGY { "strategy", FIELD_STRING, "auto (default), redirect (launch a new kernel instead) or entry-jump (jump from the old kernel, within its resources)", .choices = strategy_choice_names }
#define SETTINGS { "set", FIELD_STRINGS, "for a Triton .py file: set a constexpr or an option, as in num_warps=8" }
#define WHICH_LAUNCH \
	{ "if", FIELD_STRING, "capture only a launch that meets this condition, as in 'grid.x>100 && arg3==4096'" }, \
	{ "timeout_ms", FIELD_INT, "how long to wait for a launch (default 5000 ms)", .most = 600000 }
#define CAPTURED_LAUNCH \
	INDEX("grid_size", "in blocks"), INDEX("block_size", "in threads"), \
	{ "shared", FIELD_INT, "bytes of dynamic shared memory" }, \
	{ "bytes", FIELD_INT, "of the memory that it reaches" }
#define BUFFER \
	{ "title", FIELD_STRING, "a readable description of the buffer" }, \
	{ "kind", FIELD_STRING, "argument, variable, pointed (to from one of those) or neighbour (in their allocations)" }, \
	{ "argument", FIELD_INT, "the index of the parameter that leads to it; else null" }, \
	{ "member", FIELD_INT, "the pointer's offset in that, if it is a structure; else null" }, \
	{ "address", FIELD_STRING, "in hex" }
#define CAPTURE \
	{ "path", FIELD_STRING, "of the file" }, \
	{ "kernel", FIELD_STRING, "its demangled name" }, \
	{ "arch", FIELD_STRING, "such as sm_90" }, \
	{ "replaced", FIELD_BOOL, "whether a replacement ran in its place" }, \
	CAPTURED_LAUNCH, \
	{ "memory_size", FIELD_INT, "of the pages that hold those bytes, and so of each unpacked file" }, \
	{ "arguments", FIELD_STRINGS, "the bytes of each, in hex" }, \
	{ "buffers", FIELD_OBJECTS, "in the order of their addresses", \
	  .fields = FIELDS(BUFFER, { "type", FIELD_STRING, "of its values, if the kernel's name tells" }, \
			   { "variable", FIELD_STRING, "the one that it is, or that leads to it, mangled; else null" }, \
			   { "size", FIELD_INT, "in bytes, up to the next buffer or the end of its allocation" }, \
			   { "offset", FIELD_INT, "in the unpacked files" }, \
			   { "changed", FIELD_INT, "how many of its bytes the launch has changed" }) }
#define REPLACED \
	{ "replacements", FIELD_OBJECTS, "one for each kernel or function", .fields = replacement_fields }, \
	{ "superseded", FIELD_IDS, "earlier replacements, which were reverted in the same step" }
#define WAIT { "wait", FIELD_BOOL, "also patch kernels that load later, before their first launch" }
#define WAITING { "waiting", FIELD_OBJECTS, "the waiting patches that it has made", .fields = patch_fields }
#define PLACE \
	{ "kernel", FIELD_STRING, "its demangled name" }, \
	{ "address", FIELD_STRING, "in hex" }, \
	{ "offset", FIELD_STRING, "in hex, from the kernel's start" }
#define INDEX(name, whose) { name, FIELD_INDEX, whose ", as x, y and z" }
#define LAUNCH \
	{ "kernel", FIELD_STRING, "its demangled name; null for one of the driver's" }, \
	{ "device", FIELD_INT, "the GPU's index" }, \
	{ "launch", FIELD_INT, "the driver's number for it" }, \
	INDEX("grid_size", "in blocks"), INDEX("block_size", "in threads")
#define INSTRUCTION(address) \
	{ "kernel", FIELD_STRING, "the function; null in the driver's own code" }, \
	{ "address", FIELD_STRING, address }, \
	{ "offset", FIELD_STRING, "in the function; in a patch's own code, that of the jump to it" }, \
	{ "patch", FIELD_INT, "the patch that has the instruction" }, \
	{ "text", FIELD_STRING, "as nvdisasm reads it" }, \
	{ "source", FIELD_STRING, "FILE:LINE, if the module tells" }, \
	{ "inlined_at", FIELD_STRING, "the function's own FILE:LINE, if that one was inlined there" }, \
	{ "chain", FIELD_STRINGS, "the innermost FILE:LINE, and then each at which that was inlined" }
#define KERNEL \
	{ "name", FIELD_STRING, "demangled" }, \
	{ "short", FIELD_STRING, "without namespaces and arguments" }, \
	{ "address", FIELD_STRING, "in hex" }
#define DATA_AT { "at", FIELD_STRING, "a variable or an address, with an optional +OFFSET or [INDEX]; shared[OFFSET]; R4, UR4 or P0", .required = true }
#define WHOSE \
	{ "type", FIELD_STRING, "the values' type: u8 to u64, s8 to s64, x8 to x64 (hex), f16, bf16, f32 or f64 (default u32)" }, \
	{ "kernel", FIELD_STRING, "the kernel whose shared memory or registers to access, if several are running" }, \
	{ "block", FIELD_STRING, "the block's index, such as 3 or 3,1,0; by default the lowest that is on the GPU" }, \
	{ "thread", FIELD_STRING, "the thread's index in the block; by default the lowest that is on the GPU" }
#define DATA \
	{ "address", FIELD_STRING, "in hex; or the offset in shared memory, or the register's number" }, \
	{ "space", FIELD_STRING, "global, shared, register, uniform or predicate" }, \
	{ "type", FIELD_STRING, "of the values" }, \
	{ "values", FIELD_VALUES, "what is there now" }, \
	{ "bytes", FIELD_HEX, "the same, in memory order" }, \
	{ "kernel", FIELD_STRING, "whose they are; null in global memory" }, \
	INDEX("block", "likewise"), INDEX("thread", "likewise")
#define PROBE \
	{ "print", FIELD_STRING, "the values that it records, or null" }, \
	{ "if", FIELD_STRING, "its condition, or null" }, \
	{ "call", FIELD_STRING, "its hook as FILE:FUNCTION, or null" }
#define TIMES \
	{ "launches", FIELD_INT, "how many were timed" }, \
	{ "requested", FIELD_INT, "how many were asked for; a warning tells why fewer were timed" }, \
	{ "least_us", FIELD_NUMBER, "the shortest" }, \
	{ "lower_quartile_us", FIELD_NUMBER, "a quarter were shorter" }, \
	{ "median_us", FIELD_NUMBER, "half were shorter" }, \
	{ "upper_quartile_us", FIELD_NUMBER, "a quarter were longer" }, \
	{ "most_us", FIELD_NUMBER, "the longest" }
#define TIME_SOURCE { "source", FIELD_STRING, "how to measure the times: auto (default), cupti, events or probes", .choices = time_source_names }
#define TIMED_BY { "source", FIELD_STRING, "how the times were measured: cupti, events or probes" }
#define VERDICT \
	{ "chance", FIELD_NUMBER, "the probability that noise alone gives so large a difference" }, \
	{ "verdict", FIELD_STRING, "faster or slower if that chance is under 0.01, and for a redirect the difference 1% at least; else noise" }
#define WINDOW \
	{ "duration_ms", FIELD_INT, "how long to measure, such as 5s (default 2000 ms)", .least = 50, .most = 3600000 }, \
	{ "trace", FIELD_STRING, "time every launch, and write a timeline for Perfetto to this absolute path" }, TIME_SOURCE
#define LAUNCH_TIMEOUT { "timeout_ms", FIELD_INT, "how long to wait for the launches (default 5000 ms, counted from the latest launch if a number of launches is given)", .most = 600000 }

static const char *const group_methods[] = { "code.write", "code.replace", "patch.apply", "patch.revert", NULL };

const char *const flush_method_names[] = { "auto", "suspend", "invalidate", "straight", "agent", "agent-straight", NULL };

const char *const strategy_choice_names[] = { "auto", "redirect", "entry-jump", NULL };

const char *const time_source_names[] = { "auto", "cupti", "events", "probes", NULL };

const char *const route_names[] = { "auto", "agent", "debugger", NULL };

static const struct field target_fields[] = {
	{ "pid", FIELD_INT, "its process id, or a file's number" },
	{ "command", FIELD_STRING, "its command line, or a file's path" },
	{ "state", FIELD_STRING, "attaching, idle, held, exited, worker_lost or file" },
	{ "hold", FIELD_BOOL, "whether the debugger is kept between commands" },
	{ "fast", FIELD_BOOL, "whether an agent runs in it" },
	{ "route", FIELD_STRING, "agent, debugger or file: the one that is tried first" },
	{ "holds", FIELD_INT, "how often the debugger has been taken" },
	{ "worker", FIELD_INT, "the process id of its worker" },
	{ "patches", FIELD_INT, "how many it had when last seen; null while a command runs" },
	{ "fault", FIELD_OBJECT, "the GPU exception that was seen, or null",
	  .fields = FIELDS({ "cause", FIELD_STRING, "such as illegal instruction" },
			   { "device", FIELD_INT, "the GPU's index" },
			   PLACE,
			   { "patch", FIELD_INT, "the patch at that place, or else the newest in that kernel" }) },
	WARNINGS,
	{ 0 },
};

static const struct field parameter_fields[] = {
	{ "index", FIELD_INT, "of the parameter, from 0" },
	{ "offset", FIELD_INT, "among the parameters, in bytes" },
	{ "member", FIELD_BOOL, "whether it is a pointer in a structure" },
	{ "declared", FIELD_STRING, "its C++ type; null if the kernel's name does not tell" },
	{ "type", FIELD_STRING, "of the value, guessed if none is declared; null for a structure" },
	{ "value", FIELD_VALUE, "null for a structure" },
	{ "bytes", FIELD_HEX, "in memory order" },
	{ "pointer", FIELD_STRING, "mapped, null, unmapped or unchecked; JSON's null if it is none" },
	{ "same_as", FIELD_INT, "the index of an earlier parameter with the same pointer" },
	{ 0 },
};

static const struct field real_fields[] = {
	{ "name", FIELD_STRING, "a register, its half, or a constant" },
	{ "type", FIELD_STRING, "f16, bf16, f32 or f64" },
	{ "value", FIELD_VALUE, "as the thread had it" },
	{ 0 },
};

static const struct field step_fields[] = {
	{ "place", FIELD_OBJECT, "the instruction", .fields = FIELDS(INSTRUCTION("in hex")) },
	INDEX("block", "of a thread that had the value"), INDEX("thread", "likewise"),
	{ "operands", FIELD_OBJECTS, "of arithmetic or a store, without immediates", .fields = real_fields },
	{ "result", FIELD_OBJECTS, "of arithmetic", .fields = real_fields },
	{ 0 },
};

static const struct field patch_fields[] = {
	{ "id", FIELD_INT, "its number" },
	{ "state", FIELD_STRING, "applied, partial, gone or waiting" },
	{ "time", FIELD_INT, "when it was made, in Unix seconds" },
	{ "ranges", FIELD_OBJECTS, "the runs of instructions that it changed; a redirect has an empty one, at its kernel",
	  .fields = FIELDS(PLACE,
			   { "before", FIELD_HEX, "what was there" },
			   { "after", FIELD_HEX, "what it wrote" },
			   { "gone", FIELD_BOOL, "whether this run is no longer in the program" },
			   { "annex", FIELD_STRING, "the address of the kernel's inserted lines, in its first run; else null" }) },
	{ "replacement", FIELD_OBJECT, "null, unless it is a whole new function",
	  .fields = FIELDS({ "name", FIELD_STRING, "of the kernel or function, demangled" },
			   { "source", FIELD_STRING, "the file that it came from" },
			   { "address", FIELD_STRING, "of its code and data, in hex" }) },
	{ "probe", FIELD_OBJECT, "null, unless the range is the jump to a probe", .fields = FIELDS(PROBE) },
	{ "strategy", FIELD_STRING, "in-place, trampoline, entry-jump or redirect" },
	{ "shape", FIELD_STRING, "of a redirect's launches, as flags; null if they keep the program's" },
	{ "launches", FIELD_INT, "of a redirect: how many have run the new code; else null" },
	{ "missed", FIELD_INT, "likewise: how many have run the old kernel instead" },
	{ "miss", FIELD_STRING, "why the latest of those did; else null" },
	{ "wait", FIELD_OBJECT, "null, unless it waits for kernels",
	  .fields = FIELDS({ "kernels", FIELD_STRINGS, "their names" },
			   { "source", FIELD_STRING, "the file of a replacement; null for edits" },
			   { "failures", FIELD_STRINGS, "why kernels that have come ran their old code" }) },
	{ "parent", FIELD_INT, "the waiting patch that has bound it, or null" },
	{ 0 },
};

static const struct field replacement_fields[] = {
	{ "name", FIELD_STRING, "demangled" },
	{ "differs", FIELD_BOOL, "false when the new code is the code as loaded" },
	{ "size", FIELD_INT, "of the new code, in bytes" },
	{ "registers", FIELD_INT, "that it needs" },
	{ "registers_provided", FIELD_INT, "by the launches" },
	{ "patch", FIELD_INT, "its patch; null when nothing was written" },
	{ "strategy", FIELD_STRING, "redirect or entry-jump" },
	{ "shape", FIELD_STRING, "of its launches, as flags; null if they keep the program's" },
	{ 0 },
};

static const struct field speed_fields[] = {
	{ "old_us", FIELD_NUMBER, "the old kernel's median time" },
	{ "new_us", FIELD_NUMBER, "the new one's" },
	{ "ratio", FIELD_NUMBER, "the median of each round's new time over its old time" },
	{ "low", FIELD_NUMBER, "the lower end of its 95% interval" },
	{ "high", FIELD_NUMBER, "the upper end" },
	{ "rounds", FIELD_INT, "in which the two took turns" },
	{ "verdict", FIELD_STRING, "faster or slower if that interval is 1% or more from 1; else noise; unsure under 6 rounds" },
	{ 0 },
};

static const struct field trial_fields[] = {
	{ "kernel", FIELD_STRING, "its demangled name" },
	{ "verdict", FIELD_STRING, "same, within_tolerance, different, faulted, hung or unchecked" },
	{ "trusted", FIELD_BOOL, "whether it has run on a trusted capture" },
	{ "reason", FIELD_STRING, "why not; else null" },
	{ "launch", FIELD_OBJECT, "the program's, which was captured; else null", .fields = FIELDS(CAPTURED_LAUNCH) },
	{ "differences", FIELD_OBJECTS, "the first 16 buffers that differ; those beyond the tolerance come first",
	  .fields = FIELDS(BUFFER, { "name", FIELD_STRING, "of that parameter, if the source tells" },
			   { "type", FIELD_STRING, "of its values; x8 if that is not known" },
			   { "count", FIELD_INT, "how many differ" },
			   { "beyond_tolerance", FIELD_INT, "how many of those the tolerance does not cover" },
			   { "first", FIELD_INT, "the index of the first of the latter, or else of the former" },
			   { "expected", FIELD_VALUE, "the old kernel's value there" },
			   { "got", FIELD_VALUE, "the new one's" },
			   { "largest_error", FIELD_VALUE, "absolute; inf between a NaN and a number; null without a type" },
			   { "own_count", FIELD_INT, "how many differ between two runs of the old kernel" },
			   { "own_error", FIELD_VALUE, "the largest error between those" }) },
	{ "fault", FIELD_OBJECT, "null unless it has faulted or hung; each part but the cause is null where the driver does not tell",
	  .fields = FIELDS({ "cause", FIELD_STRING, "such as illegal address" },
			   { "offset", FIELD_STRING, "of the instruction, in hex" },
			   { "text", FIELD_STRING, "as nvdisasm reads it" },
			   { "source", FIELD_STRING, "its FILE:LINE" },
			   { "chain", FIELD_STRINGS, "the innermost FILE:LINE, and then each at which that was inlined" },
			   INDEX("block", "that ran it"), INDEX("thread", "the first that has faulted"),
			   { "address", FIELD_STRING, "that it has accessed, in hex" }) },
	{ "cold", FIELD_OBJECT, "the times with an empty L2 cache; null if not measured", .fields = speed_fields },
	{ "warm", FIELD_OBJECT, "the times straight after another launch; likewise", .fields = speed_fields },
	{ 0 },
};

static const struct field patch_file_replacement[] = {
	{ "name", FIELD_STRING, "the kernel or function that it replaces, mangled", .required = true },
	{ "from", FIELD_STRING, "its name in the cubin", .required = true },
	{ "source", FIELD_STRING, "the file that it came from", .required = true },
	{ "cubin", FIELD_HEX, "the new code, which is linked again for each process" },
	SHAPE,
	{ "ptx", FIELD_STRING, "in place of the cubin, for a kernel that is known only by its name" },
	{ "flags", FIELD_STRINGS, "for such a kernel: --force, --same-launch, --strategy=NAME, and ptxas's" },
	{ 0 },
};

static const struct field change_fields[] = { CHANGE, { 0 } };

static const struct field patch_file_annex[] = {
	{ "offset", FIELD_STRING, "in hex, from the kernel's start, modulo 2^64", .required = true },
	{ "content", FIELD_HEX, "its code, and the table of it", .required = true },
	{ 0 },
};

static const struct field patch_file_change[] = {
	{ "offset", FIELD_STRING, "in hex, from the kernel's start", .required = true },
	{ "before", FIELD_HEX, "what must be there", .required = true },
	{ "after", FIELD_HEX, "what is written", .required = true },
	{ 0 },
};

const struct field patch_file_fields[] = {
	{ "format", FIELD_STRING, "cudalive-patches", .required = true },
	{ "version", FIELD_INT, "1, or 2 if a replacement has a shape or knows only a name", .required = true },
	{ "kernels", FIELD_OBJECTS, "the patched kernels", .required = true,
	  .fields = FIELDS({ "name", FIELD_STRING, "mangled", .required = true },
			   { "size", FIELD_INT, "in bytes; null if only its name is known", .least = 1, .most = INT32_MAX },
			   { "sha256", FIELD_HEX, "of its code as compiled; likewise" },
			   { "changes", FIELD_OBJECTS, "its net changes", .required = true, .fields = patch_file_change },
			   { "annexes", FIELD_OBJECTS, "inserted lines, to which changes branch", .fields = patch_file_annex },
			   { "replacement", FIELD_OBJECT, "new code, in place of changes", .fields = patch_file_replacement }) },
	{ 0 },
};

const struct method methods[METHOD_COUNT] = {
#define METHOD(id, ...) { METHOD_##id, __VA_ARGS__ },
#include "proto/methods.def"
#undef METHOD
};
/* clang-format on */

const struct method *method_find(const char *name)
{
	for (size_t i = 0; i < METHOD_COUNT; i++)
		if (strcmp(methods[i].name, name) == 0)
			return &methods[i];
	return NULL;
}

const struct field *field_find(const struct field *fields, const char *name)
{
	for (; fields->name; fields++)
		if (strcmp(fields->name, name) == 0)
			return fields;
	return NULL;
}
