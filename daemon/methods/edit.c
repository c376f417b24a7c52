/* sass.edit, and code.write when it is given something other than bytes. */
#include "methods/handlers.h"
#include "sass/control.h"

struct error *call_rewrite(struct call *call)
{
	CLEANUP(bytes_free) struct bytes expected = member_bytes(call->params, "expect");
	struct rewrite rewrite = {
		.place = param_string(call, "at"),
		.text = param_string(call, "asm"),
		.control = param_string(call, "control"),
		.insert = param_bool(call, "insert"),
		.nop = param_bool(call, "nop"),
		.flip_bit = (int)param_int(call, "flip_bit", -1),
		.expected = expected,
	};
	struct edit_result result = { 0 };
	TRY(call_open_request(call));
	TRY(change_rewrite(&call->request, &rewrite, &result));
	call_report_edit(call, &result);
	return NULL;
}

static json_t *json_difference(const struct revision *revision, struct differing_line at)
{
	const struct listing *listing = &at.linear->listing;
	autofree char *text = listing_text(listing, &listing->lines[at.index]);
	autofree char *control = control_format(listing->lines[at.index].word);
	return json_pack("{ss so ss so}", "change", at.linear == &revision->old ? "-" : "+",
			 "offset", json_address(linear_listing_offset(at.linear, at.index)),
			 "control", control, "text", json_printable(text));
}

struct error *handle_edit(struct call *call)
{
	autofree char *text = NULL;
	struct edit_result result = { 0 };
	TRY(param_text(call, &text));
	CLEANUP(listing_edit_free)
	struct listing_edit edit = { param_string(call, "kernel"), text,
				     param_string(call, "digest") };
	TRY(call_open_request(call));
	TRY(change_listing(&call->request, &edit, &result));
	call_report_edit(call, &result);
	json_t *diff = json_array();
	for (size_t i = 0; i < edit.difference_count; i++)
		json_array_append_new(diff, json_difference(&edit.revision, edit.differences[i]));
	json_object_set_new(call->result, "diff", diff);
	return NULL;
}
