/* sass.disassemble. */
#include "editor/positions.h"
#include "editor/references.h"
#include "engine/snapshot.h"
#include "methods/handlers.h"
#include "sass/control.h"

/* The annotations of a listing's lines: patches, source positions and symbols. */
struct notes {
	const struct patch *replacing, *redirecting, **patches; /* `patches` is indexed by slot */
	struct positions positions;
	struct references references;
};

static void notes_free(struct notes *notes)
{
	free(notes->patches);
	positions_free(&notes->positions);
	references_free(&notes->references);
}

static json_t *describe_line(const struct revision *revision, const struct notes *notes,
			     size_t index)
{
	const struct listing *listing = &revision->old.listing;
	const struct line *line = &listing->lines[index];
	const struct positions *positions = &notes->positions;
	struct line_slot line_slot = revision->old.slot_map.line_slots[index];
	uint64_t offset = linear_listing_offset(&revision->old, index);
	const struct patch *patch =
		notes->replacing ? notes->replacing : notes->patches[line_slot.slot];
	if (!patch)
		patch = notes->redirecting;
	const char *position = line_slot.own ? positions_at(positions, line_slot.slot) : NULL;
	const char *earlier = positions_at(positions, line_slot.slot - 1);
	if (position && earlier && strcmp(position, earlier) == 0)
		position = NULL;
	autofree char *text = listing_text(listing, line);
	autofree char *control = control_format(line->word);
	autofree char *reference = references_text(&notes->references, revision, index);
	return json_pack("{so so? ss so so so? so? so? sb}", "offset", json_address(offset),
			 "label", line->label ? json_sprintf(LABEL_FORMAT, line->label) : NULL,
			 "control", control, "text", json_printable(text), "bytes",
			 json_hex(&line->word, sizeof line->word), "patch",
			 patch ? json_integer(patch->id) : NULL, "source",
			 position ? json_printable(position) : NULL, "relocation",
			 reference ? json_printable(reference) : NULL, "inserted", !line_slot.own);
}

/* Makes the revision show the code that runs in the function's place, as it was compiled. */
static struct error *show_replacement(const struct replacement *replacement,
				      struct revision *revision, struct bytes *image)
{
	CLEANUP(object_free) struct object object = { 0 };
	bytes_free(image);
	*image = bytes_copy(replacement->cubin.data, replacement->cubin.size);
	struct bytes copy = bytes_copy(image->data, image->size);
	TRY(object_open(&copy, &object));
	const char *name = strcmp(replacement->name, revision->site.name) == 0
				   ? replacement->from
				   : revision->site.name;
	const struct cubin_function *new = object_function(&object, name);
	if (!new)
		return error_new(ERR_BAD_FORMAT,
				 "the replacement's cubin lacks %s; replace it again", name);
	bytes_free(&revision->resident);
	free(revision->site.name);
	revision->resident = bytes_copy(image->data + new->file_offset, new->size);
	bytes_free(&revision->loaded);
	revision->loaded = bytes_copy(revision->resident.data, new->size);
	revision->elf.name = revision->site.name = xstrdup(new->name);
	revision->elf.registers = new->registers;
	while (revision->annex_count)
		bytes_free(&revision->annexes[--revision->annex_count].content);
	return NULL;
}

struct error *handle_disassemble(struct call *call)
{
	CLEANUP(revision_free) struct revision revision = { 0 };
	CLEANUP(notes_free) struct notes notes = { 0 };
	CLEANUP(bytes_free) struct bytes image = { 0 };
	struct location at;
	TRY(call_open_request(call));
	struct program *program = &call->target->program;
	CLEANUP(snapshot_free) struct snapshot snapshot = { &call->request.lock };
	TRY(lock_begin(snapshot.lock));
	TRY(location_find(&program->catalog, param_string(call, "kernel"), &at));
	at.function = catalog_follow(&program->catalog, at.function);
	TRY(revision_open(program, at.function, &revision));
	TRY(program_copy_image(program, at.function->module, &image));
	at.function = snapshot_add_function(&snapshot, at.function);
	snapshot_add_patches(&snapshot);
	lock_release(snapshot.lock);
	notes.patches = patch_list_by_instruction(&snapshot.patches, at.function);
	notes.replacing = patch_list_replacing(&snapshot.patches, at.function, 0);
	if (notes.replacing)
		TRY(show_replacement(notes.replacing->replacement, &revision, &image));
	/* The image that a redirect has loaded no longer names the program's variables. */
	if ((notes.redirecting = patch_list_redirecting(&snapshot.patches, at.function))) {
		const struct bytes *cubin = &notes.redirecting->replacement->cubin;
		bytes_free(&image);
		image = bytes_copy(cubin->data, cubin->size);
	}
	TRY(revision_read(&revision));
	TRY(positions_read(&image, (const char *[]){ revision.elf.name }, 1, &notes.positions));
	references_read(&image, &revision, &notes.references);
	struct digest digest = linear_listing_digest(&revision.old);
	json_t *lines = json_array();
	for (size_t i = 0; i < revision.old.listing.count; i++)
		json_array_append_new(lines, describe_line(&revision, &notes, i));
	call->result = json_pack(
		"{so so si so so}", "kernel", json_printable(function_demangled(at.function)),
		"arch", json_sprintf("sm_%u", revision.arch), "registers", revision.elf.registers,
		"instructions", lines, "digest", json_hex(&digest, sizeof digest));
	return NULL;
}
