#include "editor/usage.h"

bool has_variable_latency(const char *shape)
{
	static const char *const operations[] = {
		"LD",	 "LDG",	 "LDS",	 "LDL",	  "LDC",  "LDCU", "LDSM", "ATOM", "ATOMG",
		"ATOMS", "MUFU", "S2R",	 "S2UR",  "SHFL", "I2F",  "F2I",  "F2F",  "FRND",
		"POPC",	 "FLO",	 "BREV", "MATCH", "TEX",  "TLD",  "SULD", NULL,
	};
	return shape_is_one_of(shape, operations);
}

bool is_surface_store(const char *shape)
{
	return shape_is(shape, "SUST") || shape_is(shape, "SURED");
}

bool reads_in_turn(const char *shape)
{
	return starts_with(shape, "ST") || (starts_with(shape, "RED") && strchr(shape, '[')) ||
	       is_surface_store(shape);
}

static int data_width(const char *shape)
{
	static const char *const doubles[] = { "DADD", "DMUL", "DFMA", "DSETP", NULL };
	if (shape_has_modifier(shape, "128"))
		return 4;
	bool pair = shape_is(shape, "CS2R") && !shape_has_modifier(shape, "32");
	return pair || shape_has_modifier(shape, "64") || shape_is_one_of(shape, doubles) ? 2 : 1;
}

struct usage usage_of(const struct instruction *instruction)
{
	static const char *const without_result[] = { "BRX",  "BRXU",	  "JMX", "RET",
						      "CALL", "WARPSYNC", "BAR", "NANOSLEEP",
						      "R2P",  "FCHK",	  NULL };
	const char *shape = instruction->shape;
	const char *setp = strstr(shape, "SETP");
	bool first =
		!shape_is_one_of(shape, without_result) && !(setp && setp < shape_operands(shape));
	struct usage usage = { 0 };
	const struct value *value = instruction->values;
	int depth = 0;
	for (const char *at = shape_operands(shape); *at; at++) {
		depth += (*at == '[') - (*at == ']');
		if (!strchr("rupqbs#", *at))
			continue;
		if (strchr("ru", *at) && value->integer != ALL_ONES) {
			bool wide = shape_has_modifier(shape, "WIDE") &&
				    (first || !strpbrk(at + 1, "ru#"));
			struct register_run run = { (int)value->integer +
							    (*at == 'u' ? UNIFORM_BASE : 0),
						    depth  ? 1 + starts_with(at + 1, ".64")
						    : wide ? 2
							   : data_width(shape) };
			*(first && !depth ? &usage.written : &usage.read[usage.read_count++]) = run;
		}
		first &= strchr("pq", *at) != NULL;
		value++;
	}
	return usage;
}

static int general_end(struct register_run run)
{
	return run.first < UNIFORM_BASE ? run.first + run.count : 0;
}

uint32_t usage_register_count(const struct instruction *instruction)
{
	struct usage usage = usage_of(instruction);
	int count = general_end(usage.written);
	for (size_t i = 0; i < usage.read_count; i++)
		count = MAX(count, general_end(usage.read[i]));
	return (uint32_t)count;
}

bool runs_overlap(struct register_run one, struct register_run other)
{
	return one.count && other.count && one.first < other.first + other.count &&
	       other.first < one.first + one.count;
}

int usage_reads(const struct usage *usage, struct register_run run)
{
	for (const struct register_run *read = usage->read; read < usage->read + usage->read_count;
	     read++)
		if (runs_overlap(*read, run))
			return MAX(read->first, run.first);
	return -1;
}
