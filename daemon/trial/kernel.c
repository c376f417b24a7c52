#include "trial/kernel.h"

#include "cubin/mangling.h"
#include "cuda/shape.h"

struct error *kernel_of_cubin(const struct bytes *cubin, const char *name,
			      struct opened_kernel *ret)
{
	struct bytes copy = bytes_copy(cubin->data, cubin->size);
	*ret = (struct opened_kernel){ 0 };
	TRY(object_open(&copy, &ret->object));
	const struct cubin_function *function = object_function(&ret->object, name);
	if (!function || !function->is_kernel)
		return error_new(ERR_NO_KERNEL, "the cubin has no kernel %.200s", name);
	ret->section = function->section;
	ret->needs = needs_of(&ret->object, ret->section);
	return NULL;
}

void opened_kernel_free(struct opened_kernel *kernel)
{
	needs_free(&kernel->needs);
	object_free(&kernel->object);
}

static const char *name_of(const struct opened_kernel *kernel)
{
	const struct cubin_function *function = kernel->object.cubin.functions;
	while (function->section != kernel->section)
		function++;
	return function->name;
}

static struct error *pack_arguments(const struct needs *needs, const struct shape *shape,
				    const struct reshaped *reshaped, struct bytes *ret)
{
	size_t size = 0;
	bool fits = shape->argument_count == needs->parameter_count;
	for (size_t i = 0; fits && i < needs->parameter_count; i++) {
		fits = shape->arguments[i].size == needs->layout[i].size;
		size = MAX(size, (size_t)needs->layout[i].offset + needs->layout[i].size);
	}
	if (!fits || size > MOST_PARAMETER_BYTES)
		return error_new(ERR_INCOMPATIBLE, "the arguments are not those of the new kernel");
	*ret = (struct bytes){ xcalloc(size + 1, 1), size };
	launch_pack(&(struct launch_values){ .parameters = needs->layout,
					     .parameter_count = (uint32_t)needs->parameter_count,
					     .pointers = reshaped->pointers },
		    ret->data);
	return NULL;
}

struct error *kernel_reshape(const struct captured_kernel *launch, const struct opened_kernel *old,
			     const struct opened_kernel *new, const struct shape *shape,
			     struct captured_kernel *ret)
{
	struct launch_values values = { .parameters = old->needs.layout,
					.parameter_count = (uint32_t)old->needs.parameter_count,
					.buffer = launch->arguments.data };
	struct reshaped reshaped;
	memcpy(values.dimensions, launch->launch.dimensions, sizeof values.dimensions);
	const char *fault = shape_evaluate(shape, &values, &reshaped);
	if (fault)
		return error_new(ERR_INCOMPATIBLE, "%s", fault);
	*ret = (struct captured_kernel){ xstrdup(name_of(new)),
					 bytes_copy(new->object.image.data, new->object.image.size),
					 .launch = launch->launch };
	memcpy(ret->launch.dimensions, reshaped.dimensions, sizeof reshaped.dimensions);
	ret->launch.has_cluster |= shape->dimensions[CLUSTER_X].count != 0;
	if (new->needs.cluster || shape->dimensions[CLUSTER_X].count)
		memset(ret->launch.function_cluster, 0, sizeof ret->launch.function_cluster);
	if (shape->has_arguments)
		return pack_arguments(&new->needs, shape, &reshaped, &ret->arguments);
	ret->arguments = bytes_copy(launch->arguments.data, launch->arguments.size);
	return NULL;
}

bool variable_is_captured(const struct object *object, const struct symbol *symbol)
{
	return symbol_is_in_memory(object, symbol) && symbol->size && !is_literal(symbol->name) &&
	       !object_relocates(object, symbol->section, symbol->value, symbol->size);
}

struct capture kernel_describe(const struct capture *capture, const struct captured_kernel *kernel,
			       const struct object *object)
{
	struct capture described = { .kernel = *kernel,
				     .regions = capture->regions,
				     .region_count = capture->region_count };
	autofree const struct captured_variable **captured =
		xcalloc(object->symbol_count + 1, sizeof(struct captured_variable *));
	for (size_t i = 0; i < capture->variable_count; i++)
		captured[object_symbol(object, capture->variables[i].name)] =
			&capture->variables[i];
	for (size_t i = 1; i < object->symbol_count; i++) {
		const struct symbol *symbol = &object->symbols[i];
		if (variable_is_captured(object, symbol))
			*APPEND(described.variables,
				described.variable_count) = (struct captured_variable){
				(char *)symbol->name, captured[i] ? captured[i]->address : 0,
				captured[i] ? MIN(captured[i]->size, symbol->size) : symbol->size
			};
	}
	return described;
}
