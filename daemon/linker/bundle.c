/*
 * A file has a cubin, PTX or both for each of its sources, and nothing ties those to the modules
 * that a program has loaded. So a module's counterpart is the part that shares the most names with
 * it. Among equals, a part with the same content as a resident module belongs to that module.
 */
#include "linker/bundle.h"

#include <elf.h>

#include <sha2.h>

#include "compiler/ptx.h"
#include "sass/fatbin.h"

/*
 * The forms of a part, from worst to best. PTX can be linked against the program's functions, and
 * an unlinked cubin cannot.
 */
enum part_form { FORM_UNLINKED, FORM_PTX, FORM_LINKED };

struct part {
	struct build build;
	uint32_t arch; /* of the cubin, or the PTX's .target */
	enum specificity specific;
	enum part_form form;
	size_t shared; /* how many names of the module slice->scored the part defines */
};

struct definition {
	char *name; /* a function's stable_name(), with or without the parameters */
	size_t part;
};

/* The parts that can run as one architecture, and what they define, sorted by name. */
struct slice {
	uint32_t arch;
	struct part *parts;
	struct definition *definitions;
	size_t part_count, definition_count;
	char *others;
	uint64_t scored; /* the serial of the module that the parts' `shared` is about */
};

struct bundle {
	struct slice *slices;
	size_t count;
};

struct candidates {
	struct part **items;
	size_t count;
};

static void candidates_free(struct candidates *candidates)
{
	free(candidates->items);
}

static void slice_free(struct slice *slice)
{
	for (size_t i = 0; i < slice->part_count; i++)
		build_free(&slice->parts[i].build);
	for (size_t i = 0; i < slice->definition_count; i++)
		free(slice->definitions[i].name);
	free(slice->parts);
	free(slice->definitions);
	free(slice->others);
}

static void bundle_free(struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->count; i++)
		slice_free(&bundle->slices[i]);
	free(bundle->slices);
	free(bundle);
}

static char *without_parameters(const char *name)
{
	return xstrndup(name, cut_brackets(name, strlen(name), '(', ')'));
}

static void define(struct slice *slice, const char *mangled)
{
	char *name = stable_name(mangled);
	*APPEND(slice->definitions, slice->definition_count) =
		(struct definition){ name, slice->part_count - 1 };
	*APPEND(slice->definitions, slice->definition_count) =
		(struct definition){ without_parameters(name), slice->part_count - 1 };
}

static struct error *index_cubin(struct slice *slice, struct part *part)
{
	CLEANUP(cubin_free) struct cubin cubin = { 0 };
	TRY(cubin_parse(&part->build.content, &cubin));
	part->arch = cubin.arch;
	part->specific = cubin.specific;
	part->form = part->build.content.data[offsetof(Elf64_Ehdr, e_type)] == ET_REL
			     ? FORM_UNLINKED
			     : FORM_LINKED;
	for (size_t i = 0; i < cubin.function_count; i++) {
		define(slice, cubin.functions[i].name);
		for (size_t c = 0; c < cubin.functions[i].callee_count; c++)
			define(slice, cubin.functions[i].callees[c].name);
	}
	return NULL;
}

static void index_ptx(struct slice *slice, struct part *part)
{
	const char *text = (char *)part->build.content.data;
	part->form = FORM_PTX;
	part->arch = ptx_target(text, &part->specific);
	if (!ptx_target_suits(part->arch, part->specific, slice->arch))
		return;
	CLEANUP(ptx_free) struct ptx ptx = ptx_parse(text);
	for (size_t i = 0; i < ptx.count; i++)
		if (ptx.items[i].defined && ptx.items[i].kind >= PTX_FUNCTION)
			define(slice, ptx.items[i].name);
}

static struct error *add_part(struct slice *slice, const struct build *file,
			      struct gpu_image *image)
{
	struct part *part = APPEND(slice->parts, slice->part_count);
	TRY(build_take(&part->build, file->path, &image->content));
	if (!image->is_ptx)
		return index_cubin(slice, part);
	TRY(flags_add_for_ptxas(&part->build.flags, &image->ptxas_options));
	words_add_all(&part->build.flags.assembler, &file->flags.assembler);
	index_ptx(slice, part);
	return NULL;
}

static int compare_definitions(const void *one, const void *other)
{
	const struct definition *a = one, *b = other;
	int order = strcmp(a->name, b->name);
	return order ? order : (a->part > b->part) - (a->part < b->part);
}

static struct error *slice_fill(struct slice *slice, const struct build *file)
{
	CLEANUP(gpu_images_free) struct gpu_images images = { 0 };
	TRY(error_prefix(fatbin_extract(file->path, slice->arch, true, &images),
			 "cannot take code from %s: ", file->path));
	slice->others = TAKE(images.others);
	for (size_t i = 0; i < images.count; i++)
		TRY(add_part(slice, file, &images.items[i]));
	if (slice->definition_count)
		qsort(slice->definitions, slice->definition_count, sizeof *slice->definitions,
		      compare_definitions);
	return NULL;
}

/* Unpacks the file the first time that an architecture is asked for. */
static struct error *find_slice(struct build *file, uint32_t arch, struct slice **ret)
{
	struct bundle *bundle = file->bundle ? file->bundle : xcalloc(1, sizeof *bundle);
	file->bundle = bundle;
	file->free_bundle = bundle_free;
	for (size_t i = 0; i < bundle->count; i++)
		if ((*ret = &bundle->slices[i])->arch == arch)
			return NULL;
	*(*ret = APPEND(bundle->slices, bundle->count)) =
		(struct slice){ arch, .scored = UINT64_MAX };
	struct error *err = slice_fill(*ret, file);
	if (err)
		slice_free(&bundle->slices[--bundle->count]);
	return err;
}

static void add_candidate(struct candidates *candidates, struct part *part)
{
	for (size_t i = candidates->count; i--;)
		if (candidates->items[i] == part)
			return;
	*APPEND(candidates->items, candidates->count) = part;
}

static struct candidates parts_with_key(const struct slice *slice, const char *name)
{
	struct candidates found = { 0 };
	size_t low = 0;
	for (size_t high = slice->definition_count; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(slice->definitions[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < slice->definition_count && !strcmp(slice->definitions[low].name, name); low++)
		add_candidate(&found, &slice->parts[slice->definitions[low].part]);
	return found;
}

/* Finds the parts that define the function, or else those that define it with other parameters. */
static struct candidates parts_defining(const struct slice *slice, const char *mangled)
{
	autofree char *name = stable_name(mangled);
	autofree char *shorter = without_parameters(name);
	struct candidates found = parts_with_key(slice, name);
	return found.count ? found : parts_with_key(slice, shorter);
}

/*
 * Finds parts by a name that the user typed. The caller finds which of a part's functions is meant.
 */
static struct candidates parts_defining_like(const struct slice *slice, const char *text)
{
	autofree char *wanted = bare_name(text);
	struct candidates found = { 0 };
	for (size_t i = 0; i < slice->definition_count; i++) {
		autofree char *bare = bare_name(slice->definitions[i].name);
		if (strcmp(bare, wanted) == 0)
			add_candidate(&found, &slice->parts[slice->definitions[i].part]);
	}
	return found;
}

static void count_shared_names(struct slice *slice, const struct module *module)
{
	if (slice->scored == module->info.serial)
		return;
	slice->scored = module->info.serial;
	for (size_t i = 0; i < slice->part_count; i++)
		slice->parts[i].shared = 0;
	for (size_t i = 0; i < module->function_count; i++) {
		CLEANUP(candidates_free)
		struct candidates found = parts_defining(slice, module->functions[i].elf.name);
		for (size_t c = 0; c < found.count; c++)
			found.items[c]->shared++;
	}
}

/*
 * Ranks a part by shared names, then the newest architecture, then the module's own "a" or "f"
 * suffix, then the form.
 */
static uint64_t rank(const struct part *part, const struct module *module)
{
	return (uint64_t)part->shared << 32 | (uint64_t)part->arch << 3 |
	       (uint64_t)(part->specific == module->specific) << 2 | part->form;
}

static void keep_best(struct candidates *candidates, struct slice *slice,
		      const struct module *module)
{
	uint64_t best = 0;
	size_t kept = 0;
	count_shared_names(slice, module);
	for (size_t i = 0; i < candidates->count; i++)
		best = MAX(best, rank(candidates->items[i], module));
	for (size_t i = 0; i < candidates->count; i++)
		if (rank(candidates->items[i], module) == best)
			candidates->items[kept++] = candidates->items[i];
	candidates->count = kept;
}

/* Hashes a cubin's code, constants and initial values, or the whole text of PTX. */
static struct error *content_digest(const struct bytes *image, struct digest *ret)
{
	CLEANUP(object_free) struct object object = { 0 };
	SHA2_CTX context;
	if (!is_cubin(image)) {
		digest_of(image->data, image->size, ret);
		return NULL;
	}
	struct bytes copy = bytes_copy(image->data, image->size);
	TRY(object_open(&copy, &object));
	SHA256Init(&context);
	for (const struct section *section = object.sections;
	     section < object.sections + object.section_count; section++)
		if (section->data &&
		    (section->is_code || starts_with(section->name, ".nv.constant") ||
		     starts_with(section->name, ".nv.global")))
			SHA256Update(&context, section->data, section->size);
	SHA256Final(ret->bytes, &context);
	return NULL;
}

/* The choice among several parts that rank the same for a module. */
struct tie {
	struct candidates *parts;
	struct digest *digests;
	bool *taken; /* for each part: whether it belongs to another module */
	struct part *same;
};

static void tie_free(struct tie *tie)
{
	free(tie->digests);
	free(tie->taken);
}

static struct error *compare_contents(struct tie *tie, struct snapshot *snapshot,
				      const struct module *resident, bool is_own)
{
	struct bytes image;
	struct digest digest;
	TRY(snapshot_image(snapshot, resident, false, &image));
	TRY(content_digest(&image, &digest));
	for (size_t i = 0; i < tie->parts->count; i++) {
		bool equal = memcmp(&digest, &tie->digests[i], sizeof digest) == 0;
		if (equal && is_own)
			tie->same = tie->parts->items[i];
		tie->taken[i] |= equal;
	}
	return NULL;
}

/*
 * Marks as taken the parts that equal the rival module's image, or share more names with the rival.
 */
static struct error *compare_rival(struct tie *tie, struct slice *slice, struct snapshot *snapshot,
				   const struct module *rival, size_t own_shared)
{
	bool is_close = false;
	count_shared_names(slice, rival);
	for (size_t i = 0; i < tie->parts->count; i++) {
		tie->taken[i] |= tie->parts->items[i]->shared > own_shared;
		is_close |= tie->parts->items[i]->shared == rival->function_count;
	}
	return is_close && rival->function_count ? compare_contents(tie, snapshot, rival, false)
						 : NULL;
}

/* Sets *ret to NULL if parts with different contents remain. */
static struct error *break_tie(struct candidates *parts, struct slice *slice,
			       const struct catalog *catalog, struct snapshot *snapshot,
			       const struct module *module, struct part **ret)
{
	CLEANUP(tie_free)
	struct tie tie = { parts, xcalloc(parts->count, sizeof *tie.digests),
			   xcalloc(parts->count, sizeof *tie.taken) };
	size_t shared = parts->items[0]->shared, first = SIZE_MAX;
	for (size_t i = 0; i < parts->count; i++)
		TRY(content_digest(&parts->items[i]->build.content, &tie.digests[i]));
	if (snapshot)
		TRY(compare_contents(&tie, snapshot, module, true));
	if ((*ret = tie.same))
		return NULL;
	for (size_t i = 0; snapshot && i < catalog->module_count; i++)
		if (catalog->modules[i] != module && catalog->modules[i]->arch == module->arch)
			TRY(compare_rival(&tie, slice, snapshot, catalog->modules[i], shared));
	for (size_t i = 0; i < parts->count; i++) {
		if (tie.taken[i])
			continue;
		first = MIN(first, i);
		if (memcmp(&tie.digests[first], &tie.digests[i], sizeof *tie.digests) != 0)
			return NULL;
	}
	*ret = first < parts->count ? parts->items[first] : NULL;
	return NULL;
}

static struct error *other_arch(const struct build *file, const struct slice *slice)
{
	return error_new(ERR_INCOMPATIBLE,
			 "%s has %s%s%sno cubin or PTX for sm_%u, as the resident code is; build "
			 "it with -arch=sm_%u",
			 file->path, slice->others ? "code for" : "",
			 slice->others ? slice->others : "", slice->others ? " but " : "",
			 slice->arch, slice->arch);
}

struct error *bundle_part_for(struct build *file, const struct catalog *catalog,
			      struct snapshot *snapshot, const struct module *module,
			      const char *name, struct build **ret)
{
	struct slice *slice;
	*ret = file;
	if (file->kind != BUILD_BUNDLE)
		return NULL;
	TRY(find_slice(file, module->arch, &slice));
	if (!slice->definition_count)
		return other_arch(file, slice);
	CLEANUP(candidates_free) struct candidates found = parts_defining(slice, name);
	autofree char *title = stable_name(name);
	if (!found.count)
		found = parts_defining_like(slice, title);
	keep_best(&found, slice, module);
	if (!found.count)
		return error_new(ERR_NO_KERNEL,
				 "%s has no %s for sm_%u; build it again with that definition, or "
				 "pick another with --from",
				 file->path, title, module->arch);
	struct part *part = found.items[0];
	if (found.count > 1)
		TRY(break_tie(&found, slice, catalog, snapshot, module, &part));
	if (!part)
		return error_new(
			ERR_AMBIGUOUS,
			"%zu sources of %s each define %s, and nothing tells which of them the "
			"running one came from; give that source's own object file, and the "
			"kernel's address",
			found.count, file->path, title);
	*ret = &part->build;
	return NULL;
}

static void add_best(struct candidates *all, struct slice *slice, const struct module *module,
		     const char *name)
{
	CLEANUP(candidates_free) struct candidates found = parts_defining(slice, name);
	if (found.count)
		keep_best(&found, slice, module);
	for (size_t i = 0; i < found.count; i++)
		add_candidate(all, found.items[i]);
}

struct error *bundle_parts(struct build *file, const struct catalog *catalog, struct build ***ret,
			   size_t *count)
{
	CLEANUP(candidates_free) struct candidates all = { 0 };
	struct slice *slice = NULL;
	*ret = NULL;
	*count = 0;
	if (file->kind != BUILD_BUNDLE) {
		*APPEND(*ret, *count) = file;
		return NULL;
	}
	for (size_t i = 0; i < catalog->loaded_count; i++) {
		const struct function *function = catalog->loaded[i];
		TRY(find_slice(file, function->module->arch, &slice));
		add_best(&all, slice, function->module, function->elf.name);
		for (size_t c = 0; c < function->elf.callee_count; c++)
			add_best(&all, slice, function->module, function->elf.callees[c].name);
	}
	if (!all.count && slice && !slice->definition_count)
		return other_arch(file, slice);
	for (size_t i = 0; i < all.count; i++)
		*APPEND(*ret, *count) = &all.items[i]->build;
	return NULL;
}
