#include "finder/exits.h"

#include "cubin/encode.h"
#include "engine/redirects.h"
#include "prober/probe_set.h"

/*
 * Limits a probe set, so that the agent can write it even in a program with thousands of kernels.
 */
enum { MOST_SITES = 4096 };

void exit_guards_free(struct exit_guards *guards)
{
	free(guards->seen);
}

/* Whether the instruction differs from a plain EXIT only in its predicates and control fields. */
static bool is_exit(word_t word)
{
	const word_t free_bits = CONTROL_MASK | WORD_MASK(GUARD_AT, 4) | WORD_MASK(CONDITION_AT, 4);
	return (word & ~free_bits) == OPCODE_EXIT;
}

/* LD, LDG, LDL, LDS, ST, STG, STL, STS, ATOM, ATOMS, RED, REDG and ATOMG. */
static bool is_access(word_t word)
{
	static const uint16_t operations[] = { 0x180, 0x181, 0x183, 0x184, 0x185, 0x186, 0x187,
					       0x188, 0x18a, 0x18c, 0x18e, 0x1a6, 0x1a8 };
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (word_get(word, 0, OPERATION_BITS) == operations[i])
			return true;
	return false;
}

/* The whole warp takes the jump, so that it stays converged. Only the threads that exit wait. */
static void add_site(struct probe_set *probe_set, const struct function *kernel, uint64_t offset,
		     word_t word)
{
	uint64_t guard = is_exit(word) ? word_get(word, GUARD_AT, 4) : GUARD_ALWAYS;
	word_t fence = word_set(encode_fence(), GUARD_AT, 4, guard),
	       barrier = word_set(encode_error_barrier(), GUARD_AT, 4, guard),
	       back = encode_jump(kernel->module->arch,
				  kernel->elf.address + offset + INSTRUCTION_SIZE);
	const word_t before_exit[] = { fence, barrier, word, back },
		     after_access[] = { word, fence, barrier, back };
	*APPEND(probe_set->sites, probe_set->site_count) =
		(struct probe_set_site){ kernel->elf.address, offset, word,
					 payload_add(&probe_set->payload,
						     is_exit(word) ? before_exit : after_access,
						     sizeof before_exit) };
}

static struct error *add_kernel(struct probe_set *probe_set, struct program *program,
				struct function *kernel, bool with_accesses)
{
	autofree uint8_t *code = NULL;
	autofree struct error *unused = patch_list_check_in_use(&program->patches, kernel, 0);
	if (unused && !patch_list_probing(&program->patches, kernel, 0))
		return NULL;
	TRY(program_read(program, kernel, CODE_RESIDENT_IN_SERIES, &code));
	for (uint64_t at = 0; at + INSTRUCTION_SIZE < kernel->elf.size; at += INSTRUCTION_SIZE)
		if (is_exit(word_load(code + at)) ||
		    (with_accesses && is_access(word_load(code + at))))
			add_site(probe_set, kernel, at, word_load(code + at));
	return NULL;
}

static bool is_new(const struct exit_guards *guards, const struct function *function)
{
	return function->elf.is_kernel &&
	       launch_tallies_find(guards->seen, guards->seen_count, function->elf.address) !=
		       function->module->info.serial;
}

/* Guards as many new kernels as fit in one probe set. */
static struct error *guard_some(struct exit_guards *guards, struct monitor *monitor, bool *has_more)
{
	struct program_lock *lock = monitor->lock;
	CLEANUP(probe_set_free) struct probe_set probe_set = { "cudaliv catch" };
	const struct catalog *catalog = &lock->program->catalog;
	autofree struct launch_tally *seen = NULL;
	size_t count = 0;
	*has_more = false;
	TRY(lock_begin(lock));
	for (size_t i = 0; i < catalog->loaded_count; i++) {
		struct function *kernel = catalog->loaded[i];
		uint32_t device = kernel->module->info.device;
		if (is_new(guards, kernel) && probe_set.site_count &&
		    (probe_set.site_count >= MOST_SITES || device != probe_set.payload.device)) {
			*has_more = true;
			continue;
		}
		*APPEND(seen, count) =
			(struct launch_tally){ kernel->elf.address, kernel->module->info.serial };
		if (!is_new(guards, kernel))
			continue;
		probe_set.payload.device = device;
		TRY(add_kernel(&probe_set, lock->program, kernel, guards->guards_accesses));
	}
	if (probe_set.site_count) {
		TRY(probe_set_find_allocation(&probe_set, lock));
		TRY(probe_set_lay(&probe_set, lock, &monitor->options, &monitor->probe_sets));
	}
	launch_tallies_sort(seen, count);
	free(guards->seen);
	guards->seen = TAKE(seen);
	guards->seen_count = count;
	return NULL;
}

struct error *exit_guards_extend(struct exit_guards *guards, struct monitor *monitor)
{
	for (bool has_more = true; has_more;)
		TRY(guard_some(guards, monitor, &has_more));
	return NULL;
}
