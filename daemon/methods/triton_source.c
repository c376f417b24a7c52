#include "methods/triton_source.h"

#include "base/cancel.h"
#include "base/file.h"
#include "compiler/python_run.h"
#include "compiler/python_text.h"
#include "linker/difference.h"
#include "linker/strategy.h"
#include "sass/scratch.h"

/* The loaded kernels that are named like a function in the file, or that the request names. */
struct residents {
	struct function **items;
	size_t count;
	bool is_exact;
};

static void residents_free(struct residents *residents)
{
	free(residents->items);
}

void triton_source_free(struct triton_source *source)
{
	for (size_t i = 0; i < source->cubin_count; i++) {
		build_free(source->cubins[i]);
		free(source->cubins[i]);
	}
	free(source->cubins);
}

static struct error *find_residents(const struct triton_source *source,
				    const struct catalog *catalog, struct residents *ret)
{
	CLEANUP(words_free) struct words names = { 0 };
	const char *given = text_of(source->call->params, "kernel");
	struct subject subject = { 0 };
	if (*given) {
		TRY(subject_find(catalog, given, &subject, &ret->is_exact));
		if (!subject_is_kernel(&subject))
			return error_new(
				ERR_INCOMPATIBLE,
				"%s is a device function, which Triton compiles only along "
				"with a kernel; name that kernel",
				given);
		words_add(&names, "%s", subject.name);
	} else {
		python_list_functions((char *)source->file->content.data, &names);
	}
	for (size_t i = 0; i < catalog->function_count; i++) {
		struct function *kernel = catalog->functions[i];
		if (ret->is_exact ? kernel == subject.function
				  : kernel->loaded && kernel->elf.is_kernel &&
					    words_have(&names, kernel->elf.name))
			*APPEND(ret->items, ret->count) = kernel;
	}
	return NULL;
}

void triton_source_resolve(const struct triton_source *source, struct snapshot *snapshot)
{
	CLEANUP(residents_free) struct residents residents = { 0 };
	free(find_residents(source, &snapshot->catalog, &residents));
	for (size_t i = 0; i < residents.count; i++)
		free(snapshot_fetch(snapshot, residents.items[i]->module));
}

static json_t *json_flags(const struct shape_text *shape, const struct words *settings,
			  bool same_launch)
{
	json_t *parts = json_object(), *list = json_array();
	set_member_shape(parts, shape);
	for (size_t i = 0; i < settings->count; i++)
		json_array_append_new(list, json_printable(settings->items[i]));
	return json_pack("{so so sb}", "shape", parts, "set", list, "same_launch", same_launch);
}

static json_t *json_comment(const char *flags, json_int_t line)
{
	CLEANUP(shape_text_free) struct shape_text shape = { 0 };
	CLEANUP(words_free) struct words settings = { 0 };
	bool same_launch = false;
	autofree struct error *err = shape_flags_parse(flags, &shape, &settings, &same_launch);
	json_t *comment = err ? json_pack("{so}", "error", json_printable(err->message))
			      : json_flags(&shape, &settings, same_launch);
	json_object_set_new(comment, "line", json_integer(line));
	return comment;
}

/* Lists the file's comments with flags. The front end works out which kernel each belongs to. */
static json_t *json_comments(const struct build *file)
{
	autofree char *copy = xstrdup((char *)file->content.data);
	json_t *list = json_array();
	json_int_t number = 1;
	for (char *rest = copy, *line; (line = strsep(&rest, "\n")); number++) {
		line = trim(line);
		const char *flags = *line == '#' ? shape_flags_in(line + strspn(line, "#")) : NULL;
		if (flags)
			json_array_append_new(list, json_comment(flags, number));
	}
	return list;
}

static struct error *add_kernels(json_t *list, struct snapshot *snapshot,
				 const struct residents *residents, const char *folder)
{
	for (size_t i = 0; i < residents->count; i++) {
		const struct function *kernel = residents->items[i];
		autofree char *name = xasprintf("old%zu.cubin", i);
		autofree char *path = path_under(folder, name);
		struct bytes image;
		TRY(snapshot_image(snapshot, kernel->module, false, &image));
		TRY(scratch_write(path, image.data, image.size));
		json_array_append_new(list, json_pack("{so so ss sb}", "name",
						      json_printable(kernel->elf.name), "address",
						      json_address(kernel->elf.address), "cubin",
						      name, "is_launched", kernel->launches != 0));
	}
	return NULL;
}

static struct error *error_of(json_t *object)
{
	static const enum error_code codes[] = {
#define X(constant, number, name, status) constant,
		ERROR_CODES(X)
#undef X
	};
	enum error_code code = ERR_INTERNAL;
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (!strcmp(error_name(codes[i]), text_of(object, "name")))
			code = codes[i];
	return error_new(code, "%s", text_of(object, "message"));
}

/* Completes the request, which it consumes, and sends it to the Triton front end. */
static struct error *ask(struct triton_source *source, struct snapshot *snapshot,
			 const struct residents *residents, const char *folder, json_t *request,
			 json_t **reply)
{
	autojson json_t *own = request;
	CLEANUP(bytes_free) struct bytes answer = { 0 };
	json_t *kernels = json_array();
	pid_t pid = source->call->request.target->pid;
	json_object_set_new(own, "pid", json_integer(pid));
	json_object_set_new(own, "path", json_string(source->file->path));
	json_object_set_new(own, "comments", json_comments(source->file));
	json_object_set_new(own, "kernels", kernels);
	TRY(add_kernels(kernels, snapshot, residents, folder));
	autofree char *text = json_dumps(own, 0);
	double start = now_ms();
	TRY(python_run(pid, text, folder, &answer));
	source->compile_ms += now_ms() - start;
	if (!(*reply = json_loads((char *)answer.data, 0, NULL)))
		return error_new(ERR_INTERNAL,
				 "the program's Python has printed something as it starts, in "
				 "front of Triton's reply: %.200s",
				 (char *)answer.data);
	json_t *error = json_object_get(*reply, "error");
	return json_is_object(error) ? error_of(error) : NULL;
}

static struct signature signature_in(json_t *compiled)
{
	struct signature signature = { .known = true };
	json_t *item;
	size_t i;
	json_array_foreach (json_object_get(compiled, "parameters"), i, item) {
		const struct datatype *type = NULL;
		free(datatype_find(text_of(item, "element"), &type));
		*APPEND(signature.items, signature.count) =
			(struct formal){ xstrdup(text_of(item, "name")),
					 .element = type ? type->name : NULL };
	}
	return signature;
}

/* The front end gives no cubin where the file compiles to the code as it was loaded. */
static struct error *add_job(struct triton_source *source, struct project *project,
			     struct function *kernel, json_t *compiled, const char *folder)
{
	struct build *build = *APPEND(source->cubins, source->cubin_count) =
		xcalloc(1, sizeof *build);
	struct subject subject = subject_of(kernel);
	const char *name = text_of(compiled, "cubin");
	autofree char *path = path_under(folder, name);
	struct bytes cubin = { 0 };
	bool differs = true;
	if (*name) {
		TRY(file_read(path, SIZE_MAX, &cubin));
	} else {
		TRY(snapshot_image(&project->snapshot, kernel->module, false, &cubin));
		cubin = bytes_copy(cubin.data, cubin.size);
	}
	TRY(build_take(build, source->file->path, &cubin));
	if (!param_string(source->call, "kernel"))
		TRY(subject_differs(project, &subject, build,
				    subject_patch(&project->snapshot.patches, &subject), &differs));
	if (!differs)
		return NULL;
	TRY(project_add(project, &subject, build, text_of(compiled, "from"),
			&project->settings.shape));
	project->jobs[project->job_count - 1].told = signature_in(compiled);
	return NULL;
}

static struct error *add_jobs(struct triton_source *source, struct project *project,
			      const struct residents *residents, json_t *compiled,
			      const char *folder)
{
	const struct project_settings settings = project->settings;
	struct error *err = NULL;
	json_t *kernels = json_object_get(compiled, "kernels");
	/*
	 * The front end has already checked the code against its launches, and knows more about
	 * them than a cubin shows.
	 */
	project->settings.doubts_launches = false;
	project->settings.shape = member_shape(json_object_get(compiled, "shape"));
	for (size_t i = 0; !err && i < json_array_size(kernels); i++) {
		size_t index = (size_t)json_integer_value(json_array_get(kernels, i));
		if (index < residents->count)
			err = add_job(source, project, residents->items[index], compiled, folder);
	}
	project->settings = settings;
	return err;
}

static json_t *json_request(const struct call *call, const struct project *project, bool is_exact)
{
	CLEANUP(words_free) struct words settings = { 0 };
	param_strings(call, "set", &settings);
	return json_pack(
		"{sb sb ss? sb so}", "is_named", param_string(call, "kernel") != NULL, "is_exact",
		is_exact, "source_name", param_string(call, "from"), "can_redirect",
		project->snapshot.redirects && project->settings.strategy != CHOOSE_ENTRY_JUMP,
		"flags",
		json_flags(&project->settings.shape, &settings, param_bool(call, "same_launch")));
}

static struct error *nothing_matches(const struct build *file)
{
	return error_new(ERR_NO_KERNEL,
			 "the program has loaded no Triton kernel of %s; wait for a first launch, "
			 "compare the names with cudaliv kernels --loaded, or give an address",
			 file->path);
}

struct error *triton_source_add(struct triton_source *source, struct project *project)
{
	CLEANUP(residents_free) struct residents residents = { 0 };
	CLEANUP(scratch_remove) char *folder = NULL;
	autojson json_t *reply = NULL;
	json_t *item;
	size_t i;
	if (!project->settings.origin.pid)
		return error_new(ERR_INCOMPATIBLE,
				 "a Python file is compiled with the Python of a running program; "
				 "for a file, give the kernel's .ptx or .cubin");
	TRY(find_residents(source, &project->snapshot.catalog, &residents));
	if (!residents.count)
		return nothing_matches(source->file);
	TRY(scratch_make(&folder));
	TRY(ask(source, &project->snapshot, &residents, folder,
		json_request(source->call, project, residents.is_exact), &reply));
	json_t *compiled = json_object_get(reply, "compiled");
	json_array_foreach (json_object_get(reply, "warnings"), i, item)
		project_warn(project, "%s", json_string_value(item));
	json_array_foreach (json_object_get(reply, "refused"), i, item)
		project_refuse(project, text_of(item, "kernel"), error_of(item));
	json_array_foreach (compiled, i, item)
		TRY(add_jobs(source, project, &residents, item, folder));
	return json_array_size(compiled) || project->refusal_count ? NULL
								   : nothing_matches(source->file);
}

static struct error *learn(struct triton_source *source, struct request *request, json_t **reply)
{
	CLEANUP(snapshot_free) struct snapshot snapshot = { &request->lock };
	CLEANUP(residents_free) struct residents residents = { 0 };
	CLEANUP(scratch_remove) char *folder = NULL;
	TRY(lock_begin(&request->lock));
	snapshot_add_all(&snapshot);
	triton_source_resolve(source, &snapshot);
	lock_release(&request->lock);
	TRY(find_residents(source, &snapshot.catalog, &residents));
	if (!residents.count)
		return nothing_matches(source->file);
	TRY(scratch_make(&folder));
	return ask(source, &snapshot, &residents, folder, json_pack("{sb}", "learns", true), reply);
}

struct error *triton_source_learn(struct call *call, const struct build *file)
{
	CLEANUP(triton_source_free) struct triton_source source = { call, file };
	autojson json_t *reply = NULL;
	json_t *item;
	size_t i;
	TRY(call_open_request(call));
	/* A failure is only a warning, since its cause may be gone by the first save. */
	autofree struct error *err = target_is_file(call->request.target)
					     ? NULL
					     : learn(&source, &call->request, &reply);
	TRY(cancel_check());
	call->result = json_pack("{sb s[]}", "taken", reply && !err, "warnings");
	if (err)
		add_warning(call->result, "%s", err->message);
	json_array_foreach (json_object_get(reply, "refused"), i, item)
		add_warning(call->result, "%s", text_of(item, "message"));
	return NULL;
}
