#include "linker/graft.h"

#include "cubin/encode.h"
#include "linker/pointers.h"

struct side {
	const struct cubin_function *kernel;
	const uint8_t *code; /* as compiled */
	const struct section *tables;
};

struct comparison {
	struct side old, new;
	const uint8_t *linked; /* the new code in the payload */
	uint32_t arch;
};

static const struct cubin_callee *called_at(const struct side *side, uint32_t arch, uint64_t at)
{
	word_t word = word_load(side->code + at);
	return word_opcode(word) == OPCODE_CALL
		       ? cubin_callee_at(side->kernel,
					 at + sizeof word + (uint64_t)word_target(arch, word))
		       : NULL;
}

/* Whether the linker has had to point the word at other constants than the resident code reads. */
static bool was_rewritten(const struct comparison *c, uint64_t at, bool in_body)
{
	uint64_t offset;
	word_t word = word_load(c->new.code + at);
	return word != word_load(c->linked + at) &&
	       !(in_body && word_bank(word, &offset) == TABLES);
}

static bool same_tables(const struct comparison *c)
{
	const struct section *old = c->old.tables, *new = c->new.tables;
	for (uint64_t at = 0;
	     old->data && new->data && old->size == new->size &&at + 4 <= old->size; at += 4) {
		uint32_t a, b;
		memcpy(&a, old->data + at, sizeof a);
		memcpy(&b, new->data + at, sizeof b);
		const struct cubin_callee *one = cubin_callee_at(c->old.kernel, a),
					  *other = cubin_callee_at(c->new.kernel, b);
		if (a != b && !(one && other && one->pointer && same_name(one->name, other->name)))
			return false;
	}
	return old->size == new->size;
}

static bool same_body(const struct comparison *c)
{
	if (c->old.kernel->callee_offset != c->new.kernel->callee_offset)
		return false;
	for (uint64_t at = 0; at < c->old.kernel->callee_offset; at += sizeof(word_t)) {
		const struct cubin_callee *one = called_at(&c->old, c->arch, at),
					  *other = called_at(&c->new, c->arch, at);
		word_t a = word_load(c->old.code + at), b = word_load(c->new.code + at);
		if (one && other && same_name(one->name, other->name))
			a = word_set_target(c->arch, a, word_target(c->arch, b));
		else if (one || other)
			return false;
		if (a != b || was_rewritten(c, at, true))
			return false;
	}
	return same_tables(c);
}

static bool is_same_leaf(const struct comparison *c, const struct cubin_callee *old,
			 const struct cubin_callee *new)
{
	for (uint64_t at = 0; at < MIN(old->size, new->size); at += sizeof(word_t)) {
		word_t a = word_load(c->old.code + old->offset + at),
		       b = word_load(c->new.code + new->offset + at);
		if (word_opcode(a) == OPCODE_RETURN)
			a = word_set_target(c->arch, a, word_target(c->arch, b));
		if (a != b || word_opcode(a) == OPCODE_CALL ||
		    word_opcode(a) == OPCODE_CALL_THROUGH_OFFSET ||
		    was_rewritten(c, new->offset + at, false))
			return false;
	}
	return true;
}

/* Whether the code from `start` to `end` may call `callee`. */
static bool calls(const struct side *side, uint32_t arch, uint64_t start, uint64_t end,
		  const struct cubin_callee *callee)
{
	bool has_pointer = callee->pointer ||
			   (!is_literal(callee->name) && calls_by_offset(side->kernel, side->code));
	for (uint64_t at = start; at < end; at += sizeof(word_t))
		if (called_at(side, arch, at) == callee ||
		    (has_pointer &&
		     word_opcode(word_load(side->code + at)) == OPCODE_CALL_THROUGH_OFFSET))
			return true;
	return false;
}

static struct side side_of(const struct object *object, const struct cubin_function *kernel)
{
	return (struct side){
		kernel, object->sections[kernel->section].data,
		&object->sections[object_section(object, ".nv.constant2.", kernel->section)]
	};
}

static void return_to_resident(struct unit *unit, const struct comparison *c,
			       const struct cubin_callee *callee)
{
	for (uint64_t at = callee->offset; at < callee->offset + callee->size; at += sizeof(word_t))
		if (word_opcode(word_load(c->new.code + at)) == OPCODE_RETURN)
			payload_fix(unit->payload,
				    (struct fixup){ FIXUP_RETURN,
						    unit->sections[c->new.kernel->section] + at,
						    { PLACE_ADDRESS, unit->kernel->elf.address } });
}

bool graft_make(struct unit *unit, const struct cubin_function *new, struct graft **ret,
		size_t *count)
{
	const struct object *compiled = &unit->resident_module->compiled;
	const struct cubin_function *old =
		&compiled->cubin.functions[unit->kernel - unit->resident_module->module->functions];
	uint64_t base = unit->sections[new->section];
	struct comparison c = { side_of(compiled, old), side_of(unit->object, new),
				unit->payload->content.data + base, unit->payload->arch };

	/* With relocations, equal instructions may be given different addresses. */
	if (!same_body(&c) || object_relocates(unit->object, new->section, 0, new->size))
		return false;
	for (const struct cubin_callee *callee = old->callees;
	     callee < old->callees + old->callee_count; callee++) {
		const struct cubin_callee *version = cubin_callee_named(new, callee->name);
		if (!calls(&c.old, c.arch, 0, old->callee_offset, callee) ||
		    (version && is_same_leaf(&c, callee, version)))
			continue;
		/*
		 * The new version can return to the resident code or to the new code, but not to
		 * both.
		 */
		if (!version || calls(&c.new, c.arch, new->callee_offset, new->size, version))
			return false;
		*APPEND(*ret, *count) = (struct graft){ callee->offset, base + version->offset };
	}
	for (size_t i = 0; i < *count; i++)
		return_to_resident(unit, &c, cubin_callee_at(new, (*ret)[i].target - base));
	return true;
}
