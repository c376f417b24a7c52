/* probe.add and probe.list. */
#include "change/probe.h"
#include "methods/handlers.h"

static struct error *check_kind(const struct call *call)
{
	const char *flaw = NULL;
	if (!param_string(call, "path") != !param_string(call, "call"))
		flaw = "a hook needs its file and its name; give both";
	else if (param_string(call, "call") && param_string(call, "print"))
		flaw = "--print and --call exclude each other; a hook prints with hit.record(...)";
	else if (param_string(call, "registers") && !param_string(call, "call"))
		flaw = "--registers goes with --call; --print shows registers";
	else if (!json_array_size(json_object_get(call->params, "at")))
		flaw = "give one place at least";
	return flaw ? error_new(ERR_INVALID_PARAMS, "%s", flaw) : NULL;
}

static json_t *json_probe_site(const struct probe_site *site, bool with_code)
{
	const struct site *function = &site->stage->revision.site;
	json_t *item = json_place(function->name, function->address, site->offset),
	       *code = with_code ? json_array() : json_null();
	for (size_t i = 0; with_code && i < site->listing.count; i++)
		json_array_append_new(code, json_printable(site->listing.items[i]));
	json_object_set_new(item, "source",
			    is_source_line(site->place) ? json_printable(site->place)
							: json_null());
	json_object_set_new(item, "instruction",
			    site->instruction ? json_printable(site->instruction) : json_null());
	json_object_set_new(item, "after", json_boolean(site->after));
	json_object_set_new(item, "patch", site->patch ? json_integer(site->patch) : json_null());
	json_object_set_new(item, "error",
			    site->refusal ? json_printable(site->refusal->message) : json_null());
	json_object_set_new(item, "code", code);
	return item;
}

struct error *handle_probe(struct call *call)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(words_free) struct words places = { 0 };
	CLEANUP(batch_free)
	struct batch batch = {

		.print = param_string(call, "print"),
		.condition = param_string(call, "if"),
		.hook = param_string(call, "call"),
		.build = &build,
		.keep_going = param_bool(call, "keep_going"),

	};
	bool dry_run = param_bool(call, "dry_run");
	TRY(check_kind(call));
	TRY(recipe_parse(batch.print, batch.condition, param_string(call, "registers"),
			 &batch.recipe));
	if (batch.hook) {
		TRY(param_flags(call, &build.flags));
		TRY(hook_read(&build, param_string(call, "path")));
	}
	TRY(dry_run ? call_lock(call) : call_lock_live(call));
	TRY(call_open_request(call));
	param_strings(call, "at", &places);
	TRY(change_probe(&call->request, &batch, &places));
	json_t *list = json_array();
	call->result = json_pack("{so s[]}", "probes", list, "warnings");
	for (size_t i = 0; i < batch.site_count; i++)
		json_array_append_new(list, json_probe_site(&batch.sites[i], dry_run));
	set_warnings(call->result, &batch.warnings);
	return NULL;
}

struct error *handle_probes(struct call *call)
{
	struct program *program;
	TRY(call_begin(call, &program));
	TRY(program_verify(program));
	json_t *list = json_array();
	call->result = json_pack("{so s[]}", "probes", list, "warnings");
	for (const struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++) {
		const struct range *range = patch_first_range(patch);
		uint64_t hits;
		if (!patch->probe || !range)
			continue;
		TRY(probe_hits(call->target->live, patch_binding(patch), &hits));
		json_t *item = json_place(range->site.name, range->site.address, range->offset);
		autojson json_t *kind = json_probe(patch->probe);
		json_object_update(item, kind);
		json_object_set_new(item, "patch", json_integer(patch->id));
		json_object_set_new(item, "hits", json_integer((json_int_t)hits));
		json_array_append_new(list, item);
		const struct patch *replacing = patch_list_replacing(
			&program->patches, catalog_at(&program->catalog, range->site.address),
			range->offset);
		if (replacing && !patch->temporary)
			add_warning(call->result,
				    "patch %u has replaced the code with probe %u, which no longer "
				    "counts",
				    replacing->id, patch->id);
	}
	return NULL;
}
