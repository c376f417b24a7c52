#include "linker/reshape.h"

#include <inttypes.h>

#include "compiler/kernel_heads.h"
#include "cubin/mangling.h"

/* The old kernel or the new kernel. */
struct side {
	const char *name; /* mangled */
	struct needs needs;
	struct signature signature; /* with an item and a size for each parameter of the cubin */
};

static void side_free(struct side *side)
{
	needs_free(&side->needs);
	signature_free(&side->signature);
}

struct signature signature_of_kernel(const char *name, const struct needs *needs)
{
	struct signature signature = signature_of_name(name);
	if (signature.count != needs->parameter_count)
		signature_free(&signature);
	signature.known = true;
	while (signature.count < needs->parameter_count)
		APPEND(signature.items, signature.count)->kind = TYPE_UNKNOWN;
	for (size_t i = 0; i < signature.count; i++)
		signature.items[i].size = needs->layout[i].size;
	return signature;
}

static struct side side_of(const struct object *object, uint32_t section, const char *name)
{
	struct side side = { name, needs_of(object, section) };
	side.signature = signature_of_kernel(name, &side.needs);
	return side;
}

/* The kernel heads that a build caches, so that a file is read once for all of its kernels. */
struct known_heads {
	struct source_snapshot snapshot;
	struct kernel_heads heads;
	bool may_state, is_read;
};

static void known_heads_destroy(struct known_heads *known)
{
	source_snapshot_free(&known->snapshot);
	kernel_heads_free(&known->heads);
	free(known);
}

/*
 * Returns the source's kernel heads, which the build owns. Without `all`, a source that has no
 * cudalive: comment may give none.
 */
static const struct kernel_heads *heads_of(struct build *build, bool all)
{
	static const struct kernel_heads none;
	if (!build || build->kind != BUILD_SOURCE)
		return &none;
	struct known_heads *known = build->heads;
	if (!known) {
		known = build->heads = xcalloc(1, sizeof *known);
		build->free_heads = known_heads_destroy;
		known->snapshot = source_snapshot_take(build);
		known->may_state = kernel_heads_may_state(&known->snapshot);
	}
	if (!known->is_read && (all || known->may_state)) {
		known->heads = kernel_heads_read(&known->snapshot);
		known->is_read = true;
	}
	return &known->heads;
}

/* Reports a mistake in a cudalive: comment as a compile error, since it is in the user's file. */
static struct error *in_source(struct error *err)
{
	if (err)
		err->code = ERR_COMPILE;
	return err;
}

/* Sets *ret to NULL if the source does not show the kernel's definition. */
static struct error *find_comment(const struct head_list *list, const struct kernel_head **ret)
{
	const struct kernel_head *first = *ret = list->count ? *list->items : NULL;
	for (size_t i = 0; i < list->count; i++) {
		const struct kernel_head *head = list->items[i];
		if (head->mistake)
			return error_new(ERR_COMPILE, "%s", head->mistake->message);
		if (!shape_text_equal(&head->shape, &first->shape))
			return error_new(ERR_COMPILE,
					 "%s and %s both define %s, with different cudalive: "
					 "comments, and the text does not tell which was compiled; "
					 "give both the same comment, or different names",
					 first->place, head->place, head->name);
	}
	return NULL;
}

static bool same_text(const char *one, const char *other)
{
	return one && other && !strcmp(one, other);
}

static bool fits(const struct kernel_head *head, const struct side *side)
{
	return head->signature.known && signatures_agree(&head->signature, &side->signature);
}

/* Returns what all the definitions agree on for a parameter. The strings are borrowed from them. */
static struct formal common_formal(const struct head_list *list, size_t index)
{
	struct formal common = list->items[0]->signature.items[index];
	for (size_t i = 1; i < list->count; i++) {
		const struct formal *other = &list->items[i]->signature.items[index];
		common.name = same_text(common.name, other->name) ? common.name : NULL;
		common.element = same_text(common.element, other->element) ? common.element : NULL;
		common.kind = common.kind == other->kind ? common.kind : TYPE_UNKNOWN;
	}
	return common;
}

static void learn(struct formal *formal, const struct formal *source, enum type_kind kind)
{
	const char *name = source->name;
	if (!formal->element)
		formal->element = source->element;
	if (name && !formal->alias && !same_text(formal->name, name))
		*(formal->name ? &formal->alias : &formal->name) = xstrdup(name);
	if (!formal->kind)
		formal->kind = kind;
}

/* Returns whether the definitions match the kernel's parameters. */
static bool learn_from_heads(struct side *side, const struct head_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (!fits(list->items[i], side))
			return false;
	for (size_t i = 0; list->count && i < side->signature.count; i++) {
		struct formal common = common_formal(list, i);
		learn(&side->signature.items[i], &common, common.kind);
	}
	return list->count;
}

static void learn_from_ptx(struct side *side, const struct build *build)
{
	CLEANUP(signature_free) struct signature found = { 0 };
	for (size_t i = 0; build && !found.known && i < build->product_count; i++)
		if (build->products[i]->ptx)
			found = signature_of_ptx(build->products[i]->ptx, side->name);
	for (size_t i = 0; found.count == side->signature.count && i < found.count; i++) {
		struct formal *formal = &side->signature.items[i];
		if (found.items[i].kind && (!formal->kind || formal->kind == TYPE_RECORD))
			formal->kind = found.items[i].kind;
	}
}

/*
 * Learns the old kernel's parameters from its definitions. Returns false if one of them is the new
 * kernel's too, or if --args shows that one has other parameters.
 */
static bool learn_from_old_heads(struct side *old, const struct kernel_heads *heads,
				 const struct head_list *of_new)
{
	CLEANUP(head_list_free) struct head_list list = kernel_heads_find(heads, old->name);
	for (size_t i = 0; i < list.count; i++) {
		if (list.items[i]->shape.parts[PART_ARGS])
			return false;
		for (size_t j = 0; j < of_new->count; j++)
			if (list.items[i] == of_new->items[j])
				return false;
	}
	return learn_from_heads(old, &list);
}

static bool has_twin(const struct signature *signature, size_t index)
{
	const struct formal *formal = &signature->items[index];
	for (const struct formal *item = signature->items;
	     item < signature->items + signature->count; item++)
		if (item != formal && item->size == formal->size &&
		    type_kinds_suit(item->kind, formal->kind) &&
		    (!item->type || !formal->type || item->type == formal->type))
			return true;
	return false;
}

static bool same_layout(const struct side *old, const struct side *new)
{
	return old->needs.parameters && new->needs.parameters
		       ? same_text(old->needs.parameters, new->needs.parameters)
		       : old->needs.parameter_count == new->needs.parameter_count;
}

/* With --args, the new kernel may have parameters of one type in another order. */
static void learn_from_new(struct side *old, const struct side *new, bool has_args)
{
	struct signature *signature = &old->signature;
	if (!same_layout(old, new) || (has_args && !signatures_agree(signature, &new->signature)))
		return;
	autofree bool *doubtful = xcalloc(signature->count + 1, sizeof *doubtful);
	for (size_t i = 0; has_args && i < signature->count; i++)
		doubtful[i] = has_twin(signature, i);
	for (size_t i = 0; i < signature->count; i++) {
		const struct formal *formal = &new->signature.items[i];
		if (!doubtful[i])
			learn(&signature->items[i], formal, has_args ? TYPE_UNKNOWN : formal->kind);
	}
}

static void learn_old(const struct reshape *reshape, const struct kernel_heads *heads,
		      const struct head_list *of_new, struct side *old, const struct side *new,
		      bool has_args)
{
	bool has_own = learn_from_old_heads(old, heads_of(reshape->baseline, true),
					    &(struct head_list){ 0 }) ||
		       learn_from_old_heads(old, heads, of_new);
	if (!has_own || !has_args)
		learn_from_new(old, new, has_args);
}

static struct error *check_layout(const struct side *old, const struct side *new)
{
	autofree char *name = demangle(old->name);
	if (same_layout(old, new))
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code has another parameter layout (bytes at offset) than the "
			 "launches of %s; keep the old one, build the new one with --args, or "
			 "restart the program\n  resident: %s\n  new:      %s",
			 name, old->needs.parameters ? old->needs.parameters : "none",
			 new->needs.parameters ? new->needs.parameters : "none");
}

static struct error *check_bounds(const struct shape *shape, const struct needs *new)
{
	if (!new->most_threads || shape_fewest_threads(shape) <= new->most_threads)
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code is for blocks of at most %u threads, and --block gives "
			 "%" PRIu64 "; raise its launch bounds, or give a smaller block",
			 new->most_threads, shape_fewest_threads(shape));
}

static struct error *compile_parts(const struct shape_text *given, const struct kernel_head *head,
				   const struct side *old, const struct side *new,
				   struct shape *ret)
{
	for (enum shape_part part = 0; part < SHAPE_PARTS; part++) {
		if (given->parts[part]) {
			TRY(shape_compile(ret, part, given->parts[part], &old->signature,
					  &new->signature));
		} else if (head && head->shape.parts[part]) {
			struct error *err = shape_compile(ret, part, head->shape.parts[part],
							  &old->signature, &new->signature);
			TRY(in_source(error_prefix(err, "%s: ", head->stated_at[part])));
		}
	}
	return check_bounds(ret, &new->needs);
}

struct error *reshape_resolve(const struct reshape *reshape, struct shape_text *text,
			      struct shape *ret)
{
	const struct shape_text *given =
		reshape->given ? reshape->given : &(struct shape_text){ 0 };
	const struct resident_module *resident_module = reshape->resident_module;
	const struct kernel_head *head;
	uint32_t section = object_section_of(reshape->object, reshape->from);
	*text = (struct shape_text){ 0 };
	memset(ret, 0, sizeof *ret);
	if (!section)
		return error_new(ERR_NO_KERNEL, "the file has no kernel %s; add it", reshape->from);
	CLEANUP(side_free)
	struct side old = side_of(&resident_module->compiled,
				  resident_module_section(resident_module, reshape->kernel),
				  reshape->kernel->elf.name);
	CLEANUP(side_free) struct side new = side_of(reshape->object, section, reshape->from);
	const struct kernel_heads *heads = heads_of(reshape->build, !shape_text_is_empty(given));
	CLEANUP(head_list_free) struct head_list of_new = kernel_heads_find(heads, new.name);
	TRY(find_comment(&of_new, &head));
	bool has_args = given->parts[PART_ARGS] || (head && head->shape.parts[PART_ARGS]);
	if (!has_args)
		TRY(check_layout(&old, &new));
	if (shape_text_is_empty(given) && (!head || shape_text_is_empty(&head->shape)))
		return NULL;
	learn_from_heads(&new, &of_new);
	learn_from_ptx(&new, reshape->build);
	learn_old(reshape, heads, &of_new, &old, &new, has_args);
	TRY(compile_parts(given, head, &old, &new, ret));
	*text = shape_format(ret);
	return NULL;
}

struct signature reshape_old_signature(const struct reshape *reshape, bool has_args)
{
	const struct resident_module *resident_module = reshape->resident_module;
	CLEANUP(side_free)
	struct side old = side_of(&resident_module->compiled,
				  resident_module_section(resident_module, reshape->kernel),
				  reshape->kernel->elf.name);
	CLEANUP(side_free)
	struct side new = side_of(reshape->object,
				  object_section_of(reshape->object, reshape->from), reshape->from);
	const struct kernel_heads *heads = heads_of(reshape->build, true);
	CLEANUP(head_list_free) struct head_list of_new = kernel_heads_find(heads, new.name);
	learn_from_heads(&new, &of_new);
	learn_old(reshape, heads, &of_new, &old, &new, has_args);
	struct signature signature = old.signature;
	old.signature = (struct signature){ 0 };
	return signature;
}

static bool states(struct build *build, const char *name, bool only_args)
{
	const struct kernel_heads *heads = heads_of(build, false);
	CLEANUP(head_list_free) struct head_list list = kernel_heads_find(heads, name);
	for (size_t i = 0; i < list.count; i++) {
		const struct kernel_head *head = list.items[i];
		if (head->mistake || (only_args ? head->shape.parts[PART_ARGS] != NULL
						: !shape_text_is_empty(&head->shape)))
			return true;
	}
	return false;
}

bool reshape_is_stated(struct build *build, const char *name)
{
	return states(build, name, false);
}

bool reshape_states_args(struct build *build, const char *name)
{
	return states(build, name, true);
}

void reshape_warn_of_strays(struct build *build, struct words *warnings)
{
	enum { MOST_SHOWN = 8 };
	const struct kernel_heads *heads = heads_of(build, false);
	for (size_t i = 0; i < MIN(heads->strays.count, MOST_SHOWN); i++) {
		autofree char *text = xasprintf(
			"%s: this cudalive: comment is above no kernel, and has no effect; put it "
			"directly above a kernel's definition, or give its flags to the command",
			heads->strays.items[i]);
		if (!words_have(warnings, text))
			words_add(warnings, "%s", text);
	}
}
