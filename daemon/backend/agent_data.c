#include "backend/agent_data.h"

#include <elf.h>

#include "cubin/object.h"

/* A copy may have to queue behind one of the program's streams on its way to the GPU. */
enum { COPY_MS = 2000 };

static int compare_names(const void *one, const void *other)
{
	return strcmp((*(const struct symbol *const *)one)->name,
		      (*(const struct symbol *const *)other)->name);
}

static struct error *find_variable(struct agent *agent, uint64_t serial, uint64_t module,
				   const char *name, uint64_t *ret)
{
	TRY(agent_check_free(agent));
	snprintf((char *)agent->channel->bytes, sizeof agent->channel->bytes, "%s", name);
	return agent_ask(agent,
			 (struct channel_request){ .op = CHANNEL_VARIABLE, .address = module },
			 &serial, 1, ret);
}

/* The driver finds a variable by name, so variables that share a name get UNKNOWN_ADDRESS. */
static struct error *relocate(struct agent *agent, uint64_t serial, uint64_t module)
{
	CLEANUP(object_free) struct object object = { 0 };
	autofree const struct symbol **variables = NULL;
	size_t count = 0, table = 0;
	struct bytes copy = bytes_copy(agent->image.data, agent->image.size);
	TRY(object_open(&copy, &object));
	for (size_t i = 0; i < object.section_count && !table; i++)
		if (object.sections[i].type == SHT_SYMTAB && object.sections[i].data)
			table = (size_t)(object.sections[i].data - object.image.data);
	for (size_t i = 0; table && i < object.symbol_count; i++)
		if (symbol_is_in_memory(&object, &object.symbols[i]))
			*APPEND(variables, count) = &object.symbols[i];
	if (count)
		qsort(variables, count, sizeof(struct symbol *), compare_names);
	for (size_t i = 0; i < count; i++) {
		uint64_t address = 0;
		if ((!i || compare_names(&variables[i - 1], &variables[i])) &&
		    (i + 1 == count || compare_names(&variables[i], &variables[i + 1])))
			TRY(find_variable(agent, serial, module, variables[i]->name, &address));
		address = address ? address : UNKNOWN_ADDRESS;
		memcpy(agent->image.data + table +
			       (size_t)(variables[i] - object.symbols) * sizeof(Elf64_Sym) +
			       offsetof(Elf64_Sym, st_value),
		       &address, sizeof address);
	}
	return NULL;
}

struct error *agent_image(struct agent *agent, uint64_t serial, bool relocated, struct bytes *ret)
{
	struct inventory *inventory = &agent->inventory;
	struct listed_module *module;
	TRY(inventory_find(inventory, serial, &module));
	struct walked_module walked = module->walked;
	agent->image =
		(struct bytes){ xrealloc(agent->image.data, walked.image_size), walked.image_size };
	bool whole =
		walk_read(&inventory->walk, walked.image, agent->image.data, walked.image_size);
	/* The image may have been freed during the read. */
	if (!inventory_is_current(inventory))
		TRY(inventory_list_modules(inventory));
	TRY(inventory_find(inventory, serial, &module));
	if (!whole)
		return module_gone_error();
	*ret = agent->image;
	return relocated ? relocate(agent, serial, walked.handle) : NULL;
}

static struct error *access_from(struct agent *agent, uint64_t serial, const struct access *access,
				 void *bytes)
{
	struct channel_request request = { .op = access->write ? CHANNEL_POKE : CHANNEL_PEEK,
					   .address = access->address,
					   .length = access->size,
					   .patience_ms = COPY_MS };
	TRY(agent_check_free(agent));
	if (access->write)
		memcpy(agent->channel->bytes, bytes, access->size);
	TRY(agent_ask(agent, request, &serial, 1, &(uint64_t){ 0 }));
	memcpy(bytes, agent->channel->bytes, access->size);
	return NULL;
}

struct error *agent_access(struct agent *agent, const struct access *access, void *bytes)
{
	autofree uint64_t *serials = NULL;
	size_t count = agent_contexts(agent, UNKNOWN_DEVICE, &serials);
	if (!count)
		return decline(
			"the program has loaded no module, so the agent cannot find its context");
	if (access->size > sizeof agent->channel->bytes)
		return decline("that is more data than the agent takes at once");
	for (size_t i = 0; i < count; i++) {
		autofree struct error *err = access_from(agent, serials[i], access, bytes);
		if (!err || err->code != ERR_OUT_OF_RANGE)
			return TAKE(err);
	}
	return unmapped_error(access);
}

struct error *agent_owns(struct agent *agent, const struct arena *arena, bool *ret)
{
	uint64_t token = 0;
	autofree struct error *err = agent_access(
		agent, &(struct access){ SPACE_GLOBAL, arena->address, sizeof token }, &token);
	*ret = !err && token == arena->token;
	return err && err->code != ERR_OUT_OF_RANGE ? TAKE(err) : NULL;
}

struct error *agent_stack(struct agent *agent, uint32_t device, uint64_t *ret)
{
	autofree uint64_t *serials = NULL;
	size_t count = agent_contexts(agent, device, &serials);
	*ret = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t limit;
		TRY(agent_ask(agent, (struct channel_request){ .op = CHANNEL_STACK }, &serials[i],
			      1, &limit));
		*ret = i ? MIN(*ret, limit) : limit;
	}
	return NULL;
}

struct error *agent_find_fault(struct agent *agent, struct gpu_fault *ret)
{
	autofree uint64_t *serials = NULL;
	for (size_t i = agent_contexts(agent, UNKNOWN_DEVICE, &serials); i--;) {
		struct listed_module *module;
		autofree struct error *err =
			agent_ask(agent, (struct channel_request){ .op = CHANNEL_HEALTH },
				  &serials[i], 1, &(uint64_t){ 0 });
		if (!err || err->code == ERR_MODULE_GONE)
			continue;
		if (err->code != ERR_FAULTED)
			return TAKE(err);
		TRY(inventory_find(&agent->inventory, serials[i], &module));
		*ret = (struct gpu_fault){ module->info.device, .page = NO_PAGE };
		snprintf(ret->cause, sizeof ret->cause, "%s", err->message);
	}
	return NULL;
}
