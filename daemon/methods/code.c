/* Reading, writing and flushing code. */
#include <inttypes.h>

#include "backend/flush.h"
#include "base/cancel.h"
#include "engine/commit.h"
#include "methods/handlers.h"

struct error *handle_read(struct call *call)
{
	struct program *program;
	struct location at;
	autofree uint8_t *code = NULL;
	TRY(call_begin(call, &program));
	TRY(location_find(&program->catalog, param_string(call, "at"), &at));
	const struct cubin_function *elf = &at.function->elf;
	uint64_t left = elf->size - at.offset,
		 length = (uint64_t)param_int(call, "length", (int64_t)left);
	if (length > left)
		return error_new(ERR_OUT_OF_RANGE,
				 "only %" PRIu64 " bytes of %s follow offset 0x%" PRIx64
				 "; ask for fewer",
				 left, function_demangled(at.function), at.offset);
	TRY(program_read(program, at.function,
			 param_bool(call, "original") ? CODE_AS_LOADED : CODE_RESIDENT, &code));
	call->result = json_place(elf->name, elf->address, at.offset);
	json_object_set_new(call->result, "bytes", json_hex(code + at.offset, length));
	return NULL;
}

static struct error *apply_draft(struct call *call, struct draft *draft)
{
	struct change_options options = param_change_options(call);
	const struct patch *patch;
	struct commit_result done;
	if (param_bool(call, "dry_run")) {
		report_unchanged(call);
		return draft_check(draft);
	}
	TRY(draft_apply(draft, &options, &patch, &done));
	report_commit(call, &options, patch, &done);
	return NULL;
}

static struct error *put_range(struct draft *draft, struct location at, json_t *range)
{
	CLEANUP(bytes_free) struct bytes bytes = member_bytes(range, "bytes");
	CLEANUP(bytes_free) struct bytes expected = member_bytes(range, "expect");
	return draft_put(draft, at, &bytes, expected.size ? &expected : NULL);
}

static struct error *write_ranges(struct call *call, json_t *ranges, bool quickly)
{
	size_t count = json_array_size(ranges);
	autofree struct location *places = xcalloc(count, sizeof *places);
	CLEANUP(draft_free) struct draft draft = { .assumes_known = quickly };
	TRY((quickly ? call_begin_quickly : call_begin)(call, &draft.program));
	/* All names are resolved first, since the GPU may be suspended from the first read on. */
	for (size_t i = 0; i < count; i++)
		TRY(location_find(
			&draft.program->catalog,
			json_string_value(json_object_get(json_array_get(ranges, i), "at")),
			&places[i]));
	for (size_t i = 0; i < count; i++)
		TRY(put_range(&draft, places[i], json_array_get(ranges, i)));
	return apply_draft(call, &draft);
}

struct error *handle_write(struct call *call)
{
	json_t *given = json_object_get(call->params, "ranges");
	bool at = param_string(call, "at"), bytes = param_string(call, "bytes");
	bool text = param_string(call, "asm"), control = param_string(call, "control");
	int ways = text + param_bool(call, "nop") + (param_int(call, "flip_bit", -1) >= 0);
	if ((ways || control) && (ways > 1 || bytes || given || !at))
		return error_new(
			ERR_INVALID_PARAMS,
			"give one place, and one of new bytes, --asm, --nop and --flip-bit");
	if (param_bool(call, "insert") && (!text || control))
		return error_new(ERR_INVALID_PARAMS, "--insert goes with --asm alone");
	if (ways || control)
		return call_rewrite(call);
	if (given ? at || bytes || param_string(call, "expect") || !json_array_size(given)
		  : !at || !bytes)
		return error_new(ERR_INVALID_PARAMS,
				 "give either a place and its new bytes, or a list of ranges");
	autojson json_t *ranges = given ? json_incref(given) : json_pack("[O]", call->params);
	TRY(call_lock(call));
	bool quickly =
		call->target->program.backend->compares_wholes && !param_bool(call, "dry_run");
	struct error *err = write_ranges(call, ranges, quickly);
	/*
	 * The quick attempt may have used a stale view of the program. It wrote nothing, so retry.
	 */
	if (quickly && err &&
	    (err->code == ERR_NO_KERNEL || err->code == ERR_NOT_LOADED ||
	     err->code == ERR_MISMATCH || err->code == ERR_AMBIGUOUS)) {
		free(err);
		err = write_ranges(call, ranges, false);
	}
	return err;
}

struct error *handle_flush(struct call *call)
{
	const char *name = param_string(call, "method");
	enum flush_method method = FLUSH_CHEAPEST;
	double elapsed_ms;
	while (name && strcasecmp(flush_method_names[method], name) != 0)
		method++;
	TRY(call_lock(call));
	if (target_is_file(call->target))
		return error_new(ERR_INVALID_PARAMS, "the target is a file, which has no caches; "
						     "cudaliv save writes its patches out");
	TRY(flush_caches(call->target->live, &method, &elapsed_ms));
	call->result = json_pack("{ss sf}", "method", flush_method_names[method], "elapsed_ms",
				 elapsed_ms);
	return NULL;
}

static struct error *diff_function(struct program *program, struct function *function,
				   json_t *result)
{
	autofree uint8_t *code = NULL;
	const struct patch *redirect = patch_list_redirecting(&program->patches, function);
	TRY(program_read(program, function, CODE_RESIDENT_IN_SERIES, &code));
	if (redirect && function->elf.is_kernel)
		add_warning(result,
			    "patch %u has replaced %s, whose new code is compared with how it was "
			    "loaded",
			    redirect->id,
			    function_demangled(catalog_origin(&program->catalog, function)));
	autofree const struct patch **patches =
		patch_list_by_instruction(&program->patches, function);
	for (uint64_t at = 0; at < function->elf.size; at += INSTRUCTION_SIZE) {
		const struct patch *patch = patches[at / INSTRUCTION_SIZE];
		if (patch ? !memcmp(code + at, function->loaded + at, INSTRUCTION_SIZE)
			  : function_is_as_loaded_at(function, code, at))
			continue;
		json_t *item = json_place(function->elf.name, function->elf.address, at);
		json_object_set_new(item, "original",
				    json_hex(function->loaded + at, INSTRUCTION_SIZE));
		json_object_set_new(item, "resident", json_hex(code + at, INSTRUCTION_SIZE));
		json_object_set_new(item, "patch", patch ? json_integer(patch->id) : json_null());
		json_array_append_new(json_object_get(result, "differences"), item);
	}
	return NULL;
}

/* Every function is read, since the journal may be lost, and other tools write code too. */
static struct error *diff_all(struct program *program, json_t *result)
{
	for (size_t i = 0; i < program->catalog.loaded_count; i++) {
		struct function *function = program->catalog.loaded[i];
		if (patch_list_strands(&program->patches, function))
			continue;
		TRY(cancel_check());
		autofree struct error *err = diff_function(program, function, result);
		if (err && (err->code != ERR_ROUTE || program_has_patched(program, function)))
			return TAKE(err);
		if (err)
			add_warning(result, "%s", err->message);
	}
	return NULL;
}

struct error *handle_diff(struct call *call)
{
	struct program *program;
	struct location at;
	TRY(call_begin(call, &program));
	call->result = json_pack("{s[] s[]}", "differences", "warnings");
	if (!param_string(call, "kernel"))
		return diff_all(program, call->result);
	TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	return diff_function(program, at.function, call->result);
}
