#include "linker/needs.h"

#include <inttypes.h>

enum attribute {
	MOST_THREADS = 0x05,
	PARAMETER_BANK = 0x0a,
	BLOCK = 0x10,
	FRAME = 0x11,
	STACK = 0x12,
	PARAMETER = 0x17,
	REGISTERS = 0x2f,
	CLUSTER = 0x3d,
	MOST_BLOCKS = 0x3f,
	LARGE_PARAMETER = 0x45,
	BARRIERS = 0x4c,
};

/* The driver sets a feature up for a launch when the kernel has the attribute. */
static const struct {
	uint8_t attribute;
	const char *what;
} features[] = {
	[FEATURE_TENSOR_MEMORY] = { 0x51, "tensor memory (tcgen05 with cta_group::1)" },
	[FEATURE_PAIRED_TENSOR_MEMORY] = { 0x52, "tensor memory (tcgen05 with cta_group::2)" },
	[FEATURE_RESERVED_SHARED] = { 0x41, "reserved shared memory, as a tile of more than 32 "
					    "threads does" },
	[FEATURE_MOVES_REGISTERS] = { 0x54, "registers that move between warps (setmaxnreg)" },
	[FEATURE_EXPLICIT_CLUSTER] = { 0x3e, "a cluster shape (__cluster_dims__)" },
	[FEATURE_GRID_OF_CLUSTERS] = { 0x5b, "a grid that counts clusters (__block_size__)" },
};

/* From sm_90 on, a section of shared memory counts what the driver keeps for itself. */
enum { RESERVED_SHARED = 0x400, BARRIERS_IN_FLAGS_AT = 20 };
enum { FEWEST_REGISTERS = 16 };

struct record {
	struct info_record head;
	uint32_t values[3];
};

static bool next_record(const struct section *info, struct record *record)
{
	if (!info->data || !info_next(info->data, info->size, &record->head) || !record->head.whole)
		return false;
	memset(record->values, 0, sizeof record->values);
	memcpy(record->values, info->data + record->head.offset,
	       MIN(record->head.length, sizeof record->values));
	return true;
}

static void read_module(const struct object *object, const struct reach *reach, struct needs *needs)
{
	uint64_t frames = 0, stack = UINT32_MAX;
	for (const struct section *info = object->sections;
	     info < object->sections + object->section_count; info++) {
		for (struct record record = { 0 };
		     !strcmp(info->name, ".nv.info") && next_record(info, &record);) {
			uint32_t symbol = record.values[0], value = record.values[1];
			uint32_t section =
				symbol < object->symbol_count ? object->symbols[symbol].section : 0;
			if (!reach_has(reach, section) || is_stand_in(&object->sections[section]))
				continue;
			if (record.head.attribute == REGISTERS)
				needs->registers = MAX(needs->registers, value);
			if (record.head.attribute == FRAME)
				frames += value;
			if (record.head.attribute == STACK && section == *reach->sections)
				stack = value;
		}
	}
	/*
	 * The cubin has no total stack size for a device function or for a kernel that recurses, so
	 * their frames are summed.
	 */
	needs->stack = (uint32_t)(stack != UINT32_MAX ? stack : MIN(frames, UINT32_MAX));
}

static void add_parameter(struct needs *needs, uint32_t offset, uint32_t size)
{
	*APPEND(needs->layout, needs->parameter_count) = (struct parameter){ offset, size };
	needs->parameters_size = MAX(needs->parameters_size, offset + size);
}

static int by_offset(const void *one, const void *other)
{
	const struct parameter *a = one, *b = other;
	return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
				      : (a->size > b->size) - (a->size < b->size);
}

/* ptxas lists the parameters from the last to the first, and nvlink the other way round. */
static void sort_parameters(struct needs *needs)
{
	if (needs->parameter_count)
		qsort(needs->layout, needs->parameter_count, sizeof *needs->layout, by_offset);
	for (size_t i = 0; i < needs->parameter_count; i++)
		append_text(&needs->parameters, "%s%u at %u", i ? ", " : "", needs->layout[i].size,
			    needs->layout[i].offset);
}

/* Reads the attributes that apply to the kernel's callees too: barriers and features. */
static void take_common_record(const struct record *record, struct needs *needs)
{
	if (record->head.attribute == BARRIERS)
		needs->barriers = MAX(needs->barriers, record->head.value);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (record->head.attribute == features[i].attribute)
			needs->features |= 1U << i;
}

static void take_record(const struct record *record, struct needs *needs)
{
	const uint32_t *values = record->values;
	char **shape = record->head.attribute == CLUSTER ? &needs->cluster : &needs->block;
	switch (record->head.attribute) {
	case PARAMETER:
		add_parameter(needs, values[1] >> 16, values[2] >> 18);
		break;
	case LARGE_PARAMETER:
		add_parameter(needs, values[1] >> 16, values[2] & 0xffff);
		break;
	case PARAMETER_BANK:
		needs->parameters_at = values[1] & 0xffff;
		break;
	case CLUSTER:
	case BLOCK:
		free(*shape);
		*shape = xasprintf("%u x %u x %u", values[0], values[1], values[2]);
		if (shape == &needs->block)
			memcpy(needs->required_block, values, sizeof needs->required_block);
		break;
	case MOST_THREADS:
		needs->most_threads = values[0] * values[1] * values[2];
		break;
	case MOST_BLOCKS:
		needs->most_blocks = values[0];
		break;
	default:
		break;
	}
}

uint32_t shared_start(uint32_t arch)
{
	return arch >= 90 ? RESERVED_SHARED : 0;
}

struct needs needs_of(const struct object *object, uint32_t section)
{
	CLEANUP(reach_free) struct reach reach = reach_of(object, section);
	struct needs needs = { 0 };
	read_module(object, &reach, &needs);
	for (size_t i = 0; i < reach.count; i++) {
		uint32_t code = reach.sections[i];
		const struct section *info =
			&object->sections[object_section(object, ".nv.info.", code)];
		needs.barriers = MAX(needs.barriers,
				     object->sections[code].flags >> BARRIERS_IN_FLAGS_AT & 0x7f);
		for (struct record record = { 0 }; next_record(info, &record);) {
			take_common_record(&record, &needs);
			if (!i)
				take_record(&record, &needs);
		}
	}
	sort_parameters(&needs);
	needs.moves_registers = needs.features & 1U << FEATURE_MOVES_REGISTERS;
	needs.shared = object->sections[object_section(object, ".nv.shared.", section)].size;
	if (needs.shared >= shared_start(object->cubin.arch))
		needs.shared -= shared_start(object->cubin.arch);
	return needs;
}

void needs_free(struct needs *needs)
{
	free(needs->layout);
	free(needs->parameters);
	free(needs->cluster);
	free(needs->block);
}

uint32_t needs_registers_provided(const struct needs *resident)
{
	return MAX(resident->registers, FEWEST_REGISTERS);
}

struct error *needs_unmet(const char *name, const char *what, uint64_t needed, uint64_t provided,
			  const char *advice)
{
	return error_new(ERR_INCOMPATIBLE,
			 "the new code needs %" PRIu64 " %s, and a launch of %s provides %" PRIu64
			 "; %s",
			 needed, what, name, provided, advice);
}

static struct error *check_same(const char *name, const char *what, const char *new,
				const char *old)
{
	new = new ? new : "none";
	old = old ? old : "none";
	if (strcmp(new, old) == 0)
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code has another %s than the launches of %s; keep the old one, "
			 "or restart the program\n  resident: %s\n  new:      %s",
			 what, name, old, new);
}

static struct error *check_features(const struct needs *new, const struct needs *resident,
				    const char *name)
{
	uint32_t provided = resident->features | (resident->cluster != NULL)
							 << FEATURE_EXPLICIT_CLUSTER;
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (new->features & ~provided & 1U << i)
			return error_new(ERR_INCOMPATIBLE,
					 "the new code needs %s, which a launch of %s does not set "
					 "up; do without, or restart the program with the new code",
					 features[i].what, name);
	if (resident->features & ~new->features & 1U << FEATURE_GRID_OF_CLUSTERS)
		return check_same(name, "unit of the grid", "blocks", "clusters");
	return NULL;
}

struct error *needs_check_declaration(const struct needs *new, const struct needs *resident,
				      const char *name)
{
	TRY(check_same(name, "parameter layout (bytes at offset)", new->parameters,
		       resident->parameters));
	TRY(check_same(name, "cluster shape", new->cluster, resident->cluster));
	if (new->block)
		TRY(check_same(name, "required block shape", new->block, resident->block));
	if (new->most_threads &&new->most_threads < resident->most_threads)
		return error_new(ERR_INCOMPATIBLE,
				 "the new code is for blocks of at most %u threads, and a launch "
				 "of %s may have %u; raise its launch bounds",
				 new->most_threads, name, resident->most_threads);
	if (new->most_blocks &&new->most_blocks < resident->most_blocks)
		return error_new(ERR_INCOMPATIBLE,
				 "the new code is for clusters of at most %u blocks, and a launch "
				 "of %s may have %u; raise its launch bounds",
				 new->most_blocks, name, resident->most_blocks);
	TRY(check_features(new, resident, name));
	if (new->shared > resident->shared)
		return needs_unmet(name, "bytes of static shared memory", new->shared,
				   resident->shared,
				   "use less, or restart the program with the new code");
	return NULL;
}

bool needs_equal(const struct needs *one, const struct needs *other)
{
	autofree struct error *there = needs_check_declaration(one, other, "");
	autofree struct error *back = needs_check_declaration(other, one, "");
	return !there && !back && one->most_threads == other->most_threads &&
	       one->most_blocks == other->most_blocks;
}

struct error *needs_check(const struct needs *new, const struct needs *resident, const char *name)
{
	uint32_t registers = needs_registers_provided(resident);
	TRY(needs_check_declaration(new, resident, name));
	if (new->barriers > resident->barriers)
		return needs_unmet(name, "barriers", new->barriers, resident->barriers,
				   "use fewer, or restart the program with the new code");
	if (new->registers > registers ||
	    (new->moves_registers &&needs_registers_provided(new) != registers))
		return needs_unmet(name, "registers", new->registers, registers,
				   "simplify it, or restart the program with the new code or with "
				   "headroom (docs/strategies.md)");
	return NULL;
}
