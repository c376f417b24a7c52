#include "finder/fault_address.h"

#include "editor/usage.h"

enum { PAGE_BITS = 12, MOST_TERMS = 4 };

/* The sum in an instruction's last brackets. */
struct sum {
	struct term {
		struct value value;
		uint32_t words, scale;
	} terms[MOST_TERMS];
	size_t count;
};

static bool read_sum(const struct instruction *instruction, struct sum *ret)
{
	const char *operands = shape_operands(instruction->shape), *open = strrchr(operands, '[');
	const struct value *value = instruction->values;
	bool is_global = shape_has_modifier(instruction->shape, "E"), has_pair = false;
	for (const char *at = operands; open && *at && (at < open || *at != ']'); at++) {
		if (!strchr("rupqbs#", *at))
			continue;
		if (at > open && ret->count < MOST_TERMS) {
			bool is_pair = is_global && *at != '#' && !has_pair &&
				       !starts_with(at + 1, ".U32");
			has_pair |= is_pair;
			ret->terms[ret->count++] = (struct term){
				*value, 1 + is_pair,
				starts_with(at + 1, ".X") ? (uint32_t)strtoul(at + 3, NULL, 10) : 1
			};
		}
		value++;
	}
	return ret->count;
}

static struct error *read_value(struct live *live, const struct warp_state *warp, uint32_t lane,
				const struct value *value, uint32_t words, uint64_t *ret)
{
	enum space space = value->kind == VALUE_REGISTER  ? SPACE_REGISTER
			   : value->kind == VALUE_UNIFORM ? SPACE_UNIFORM
							  : SPACE_PREDICATE;
	*ret = value->kind == VALUE_NUMBER ? (uint64_t)value->integer : 0;
	if (value->kind == VALUE_NUMBER || value->integer == ALL_ONES)
		return NULL;
	return look_at_memory(live,
			      &(struct access){ space, (uint64_t)value->integer,
						words * sizeof(uint32_t), false, *warp, lane },
			      ret);
}

struct lane {
	uint64_t address;
	bool is_guarded; /* its predicate now says that it skips the instruction */
};

static struct error *read_lane(struct live *live, const struct warp_state *warp, uint32_t index,
			       const struct instruction *instruction, const struct sum *sum,
			       struct lane *ret)
{
	uint64_t value;
	for (const struct term *term = sum->terms; term < sum->terms + sum->count; term++) {
		TRY(read_value(live, warp, index, &term->value, term->words, &value));
		ret->address += value * term->scale;
	}
	if (!shape_has_modifier(instruction->shape, "E"))
		ret->address = (uint32_t)ret->address;
	if (instruction->guard.kind != VALUE_PREDICATE || instruction->guard.integer == ALL_ONES)
		return NULL;
	TRY(read_value(live, warp, index, &instruction->guard, 1, &value));
	ret->is_guarded = !value != instruction->guard_negated;
	return NULL;
}

static uint32_t access_size(const char *shape)
{
	return shape_has_modifier(shape, "128")					      ? 16
	       : shape_has_modifier(shape, "64") || shape_has_modifier(shape, "F64")  ? 8
	       : shape_has_modifier(shape, "U16") || shape_has_modifier(shape, "S16") ? 2
										      : 4;
}

/* Returns the lanes of `among` whose addresses equal `address` in the bits of `mask`. */
static uint32_t matching(const struct lane *lanes, uint32_t among, uint64_t address, uint64_t mask)
{
	uint32_t found = 0;
	for (uint32_t i = 0; i < WARP_SIZE; i++)
		found |= (uint32_t) !((lanes[i].address ^ address) & mask) << i;
	return found & among;
}

static uint32_t find_lanes(const struct gpu_fault *fault, const char *shape,
			   const struct lane *lanes, uint32_t among)
{
	uint64_t highest = 0;
	if (fault->kind == FAULT_MISALIGNED)
		return among & ~matching(lanes, among, 0, access_size(shape) - 1);
	if (fault->kind == FAULT_UNMAPPED)
		return matching(lanes, among, fault->page, UINT64_MAX << PAGE_BITS);
	/*
	 * An access beyond the end of shared or local memory is taken to be that with the highest
	 * address.
	 */
	for (uint32_t i = 0; i < WARP_SIZE; i++)
		highest = among >> i & 1 ? MAX(highest, lanes[i].address) : highest;
	return matching(lanes, among, highest, UINT64_MAX);
}

/*
 * Finds the one lane whose address matches the page in its high or low half. The warp has run on
 * for a moment, and a load may itself overwrite half of its address.
 */
static uint32_t find_by_half(const struct gpu_fault *fault, const struct lane *lanes)
{
	const uint64_t low = UINT32_MAX >> PAGE_BITS << PAGE_BITS, high = UINT64_MAX << 32;
	uint32_t by_high = matching(lanes, fault->warp.lanes, fault->page, high),
		 by_low = matching(lanes, fault->warp.lanes, fault->page, low);
	return __builtin_popcount(by_high) == 1	 ? by_high
	       : __builtin_popcount(by_low) == 1 ? by_low
						 : 0;
}

/*
 * Returns the lanes whose addresses cannot be read as global memory. A global access can stray into
 * the address windows of shared or local memory.
 */
static uint32_t unreadable(struct live *live, const struct lane *lanes, uint32_t among)
{
	uint32_t found = 0;
	for (uint32_t i = 0; i < WARP_SIZE; i++) {
		autofree struct error *err =
			among >> i & 1 ? look_at_memory(live,
							&(struct access){ SPACE_GLOBAL,
									  lanes[i].address, 1 },
							&(uint8_t){ 0 })
				       : NULL;
		found |= (uint32_t) !!err << i;
	}
	return found;
}

struct error *fault_address_find(struct live *live, const struct gpu_fault *fault, const char *text,
				 struct bad_access *ret)
{
	struct lane lanes[WARP_SIZE] = { 0 };
	struct instruction instruction;
	struct sum sum = { 0 };
	uint32_t present = fault->warp.lanes, running = 0, found = present;
	*ret = (struct bad_access){ 0 };
	if (fault_is_of_address(fault) && instruction_read(text, &instruction) &&
	    read_sum(&instruction, &sum)) {
		for (uint32_t i = 0; i < WARP_SIZE; i++) {
			if (present >> i & 1)
				TRY(read_lane(live, &fault->warp, i, &instruction, &sum,
					      &lanes[i]));
			running |= (uint32_t)!lanes[i].is_guarded << i;
		}
		if (fault->kind == FAULT_OUT_OF_RANGE && shape_has_modifier(instruction.shape, "E"))
			running &= unreadable(live, lanes, present);
		found = find_lanes(fault, instruction.shape, lanes, present & running);
		found = found ? found : find_lanes(fault, instruction.shape, lanes, present);
		ret->has_address = found;
	}
	if (!found && fault->kind == FAULT_UNMAPPED)
		found = find_by_half(fault, lanes);
	if (fault_is_of_address(fault) && !ret->has_address && __builtin_popcount(found) != 1)
		found = __builtin_popcount(present) == 1 ? present : 0;
	ret->has_lane = found;
	ret->lane = found ? (uint32_t)__builtin_ctz(found) : 0;
	ret->address = lanes[ret->lane].address;
	return NULL;
}
