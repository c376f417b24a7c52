#include "prober/renumber.h"

#include "editor/aim.h"
#include "linker/operand.h"
#include "sass/encoding_tables.h"
#include "sass/seeds.h"

/* Uniform registers are renumbered in groups of four, which keeps wide values together. */
enum { FILE_COUNT = 3, UNIFORMS = 0, BARRIERS = 2, MOST_UNITS = 16 };

static const struct {
	char kind;
	int width, units;
	const char *name;
} files[FILE_COUNT] = { { VALUE_UNIFORM, 4, 15, "uniform registers" },
			{ VALUE_UNIFORM_PREDICATE, 1, 7, "uniform predicates" },
			{ VALUE_CONVERGENCE, 1, 16, "convergence barriers" } };

struct numbering {
	uint32_t taken[FILE_COUNT];	   /* masks of units */
	int given[FILE_COUNT][MOST_UNITS]; /* 1 + the new unit, or 0 */
};

static struct value *value_at(struct instruction *instruction, size_t index)
{
	return index < instruction->value_count ? &instruction->values[index] : &instruction->guard;
}

static void take_kernel(struct numbering *numbering, const struct listing *kernel)
{
	for (const struct line *line = kernel->lines; line < kernel->lines + kernel->count;
	     line++) {
		struct instruction instruction = line->instruction;
		uint64_t uniforms = line->text ? uniforms_in(line->text) : 0;
		for (int unit = 0; unit < MOST_UNITS; unit++)
			numbering->taken[UNIFORMS] |= (uint32_t)((uniforms >> 4 * unit & 15) != 0)
						      << unit;
		for (size_t i = 0; i <= instruction.value_count; i++) {
			const struct value *value = value_at(&instruction, i);
			for (size_t file = 1; file < FILE_COUNT; file++)
				if (value->kind == files[file].kind && value->integer != ALL_ONES)
					numbering->taken[file] |= UINT32_C(1)
								  << value->integer % MOST_UNITS;
		}
	}
}

static struct error *none_left(size_t file)
{
	return error_new(ERR_INCOMPATIBLE,
			 "the kernel leaves too few %s for the hook; simplify it, or use --print",
			 files[file].name);
}

/* Takes the highest free unit, since the kernel's callees also allocate from the bottom. */
static struct error *take_unit(struct numbering *numbering, size_t file, int *ret)
{
	for (*ret = files[file].units - 1; *ret >= 0; --*ret) {
		if (!(numbering->taken[file] >> *ret & 1)) {
			numbering->taken[file] |= UINT32_C(1) << *ret;
			return NULL;
		}
	}
	return none_left(file);
}

static struct error *move(struct numbering *numbering, size_t file, int64_t *number)
{
	int width = files[file].width,
	    *given = &numbering->given[file][*number / width % MOST_UNITS];
	if (!*given) {
		TRY(take_unit(numbering, file, given));
		++*given;
	}
	*number = (int64_t)(*given - 1) * width + *number % width;
	return NULL;
}

static bool same_registers(struct instruction *a, struct instruction *b)
{
	for (size_t i = 0; i <= a->value_count; i++)
		if (value_at(a, i)->kind != VALUE_NUMBER &&
		    value_at(a, i)->integer != value_at(b, i)->integer)
			return false;
	return strcmp(a->shape, b->shape) == 0;
}

static struct error *rewrite(struct numbering *numbering, uint32_t arch, const struct listing *hook,
			     struct instruction *meant, word_t *words)
{
	CLEANUP(encoding_table_unlock) struct encoding_table *table = NULL;
	TRY(encoding_table_lock(arch, &table));
	TRY(seeds_plant(table, NULL));
	TRY(seeds_add_code(table, words, hook->decoding.texts, hook->count, ORIGIN_NEAR_COMPILER));
	for (size_t i = 0; i < hook->count; i++) {
		struct instruction old = meant[i] = hook->lines[i].instruction;
		for (size_t v = 0; v <= old.value_count; v++)
			for (size_t file = 0; file < FILE_COUNT; file++)
				if (value_at(&old, v)->kind == files[file].kind &&
				    value_at(&old, v)->integer != ALL_ONES)
					TRY(move(numbering, file,
						 &value_at(&meant[i], v)->integer));
		if (!same_registers(&old, &meant[i]))
			aim_operands(table, &hook->lines[i], i * sizeof *words, &meant[i],
				     &words[i]);
	}
	return NULL;
}

struct error *renumber(const struct linear_listing *kernel, const struct listing *hook, int handle,
		       word_t *words, unsigned *spare)
{
	CLEANUP(listing_free) struct listing again = { 0 };
	autofree struct instruction *meant = xcalloc(hook->count, sizeof *meant);
	struct numbering numbering = { 0 };
	int unit = handle / files[UNIFORMS].width, barrier;
	take_kernel(&numbering, &kernel->listing);
	if (handle >= 0 && numbering.taken[UNIFORMS] >> unit & 1)
		return none_left(UNIFORMS);
	if (handle >= 0) {
		numbering.taken[UNIFORMS] |= UINT32_C(1) << unit;
		numbering.given[UNIFORMS][unit] = 1 + unit;
	}
	TRY(take_unit(&numbering, BARRIERS, &barrier));
	*spare = (unsigned)barrier;
	TRY(rewrite(&numbering, kernel->arch, hook, meant, words));
	TRY(listing_make(kernel->arch, (uint8_t *)words, hook->count * sizeof *words, &again));
	for (size_t i = 0; i < hook->count; i++)
		if (!*meant[i].shape || !same_registers(&meant[i], &again.lines[i].instruction))
			return error_new(ERR_CANNOT_ENCODE,
					 "the hook's '%s' cannot be given other registers; write "
					 "that part another way",
					 hook->lines[i].text ? hook->lines[i].text
							     : "illegal instruction");
	return NULL;
}
