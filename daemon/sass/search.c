/*
 * A best-first search, for all wanted shapes at once, so that each round is one batch for nvdisasm.
 * A round expands the known word that is most like a wanted shape, by trying every value of every
 * small window of its bits. A word with the wanted shape is probed, gets the hidden bits that a
 * compiler would give it, and is probed again to become a form.
 */
#include "sass/search.h"

#include <limits.h>
#include <search.h>

#include "sass/encoding_index.h"
#include "sass/oracle.h"

enum { MOST_ROUNDS = 30, PATIENCE = 7, WINDOW = 4, MODIFIERS_AT = 52, BATCH_WORDS = 1 << 18 };

struct goal {
	struct wanted_form *wanted_forms; /* all of one shape */
	size_t count;
	struct traits traits;
	int closest, rounds_without_gain;
	/* Fruitless expansions for each operation, counted so that other opcodes get a turn. */
	uint8_t fatigue[1 << OPERATION_BITS];
};

struct task {
	word_t word;
	enum origin origin;
	/*
	 * The node that gets the form. If it is NULL, the encoding table gets the form, provided
	 * that its shape is `wanted`.
	 */
	struct node *node;
	const char *wanted;
	struct form *fallback; /* added instead if the word's shape is not `wanted` */
	bool expand;
	size_t first, count; /* its words in the batch */
};

struct search {
	struct encoding_table *table;
	struct encoding_index index;
	void *tried; /* words */
	struct task *tasks;
	size_t task_count;
};

static int compare_words(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(word_t));
}

static bool try_once(struct search *search, word_t word, enum origin origin, const char *wanted)
{
	word_t *key = xmemdup(&word, sizeof word);
	if (*(word_t **)tsearch(key, &search->tried, compare_words) != key) {
		free(key);
		return false;
	}
	*APPEND(search->tasks, search->task_count) = (struct task){
		.word = word, .origin = MAX(origin, ORIGIN_NEAR_COMPILER), .wanted = wanted
	};
	return true;
}

static void examine(struct search *search, struct node *node, bool expand)
{
	*APPEND(search->tasks, search->task_count) = (struct task){
		.word = node->word, .origin = node->origin, .node = node, .expand = expand
	};
	node->probed = true;
	node->expanded |= expand;
}

/* Arithmetic on uniform registers mirrors the ordinary kind, and has a U before its name. */
static bool are_related(const char *one, const char *other)
{
	one += *one == 'U';
	other += *other == 'U';
	return shape_same_operation(one, other);
}

/* Takes each hidden bit from the most similar compiled form in which it is hidden too, or else 0.
 */
static word_t with_usual_hidden_bits(const struct encoding_table *table, const struct form *form)
{
	struct traits traits = traits_of(form->shape);
	int closest[CONTROL_AT];
	word_t word = form->word & ~form->hidden;
	for (int bit = 0; bit < CONTROL_AT; bit++)
		closest[bit] = INT_MAX;
	for (size_t i = 0; i < table->form_count; i++) {
		const struct form *model = table->forms[i];
		uint64_t apart = word_get(model->word ^ form->word, 0, OPCODE_BITS);
		if (model->origin != ORIGIN_COMPILER || !are_related(model->shape, form->shape))
			continue;
		bool same_operation = *model->shape == *form->shape;
		struct traits other = traits_of(model->shape);
		int distance = traits_distance(&traits, &other) + (apart ? 20 : 0) +
			       (same_operation ? 0 : 100);
		/* Below bit 64 lie operands, which other opcodes arrange in other ways. */
		for (int bit = apart ? 64 : OPERANDS_AT; bit < CONTROL_AT; bit++) {
			if ((form->hidden & model->hidden) >> bit & 1 && distance < closest[bit]) {
				closest[bit] = distance;
				word = word_set(word, bit, 1, word_get(model->word, bit, 1));
			}
		}
	}
	return word;
}

/*
 * IADD3 has two carries, and nvdisasm leaves out either if it is PT. A single one in the text means
 * the first, so a form that has it as the second would compute something else.
 */
static word_t with_first_carry(const struct form *form, word_t word)
{
	enum { FIRST_AT = 81, SECOND_AT = 84, WIDTH = 3, PT = 7 };
	bool has_second = false;
	for (const struct field_map *field = form->fields; field < form->fields + form->field_count;
	     field++) {
		if (field->position[0] == FIRST_AT)
			return word;
		has_second |= field->likely == PT && field->position[0] == SECOND_AT;
	}
	if (!has_second || word_get(form->word & ~form->hidden, FIRST_AT, WIDTH) != PT)
		return word;
	word = word_set(word, FIRST_AT, WIDTH, word_get(word, SECOND_AT, WIDTH));
	return word_set(word, SECOND_AT, WIDTH, PT);
}

static void adopt(struct search *search, struct node *node)
{
	word_t usual =
		with_first_carry(node->form, with_usual_hidden_bits(search->table, node->form));
	node->adopted = true;
	if (usual == node->form->word)
		encoding_table_add_form(search->table, node->form);
	else
		*APPEND(search->tasks, search->task_count) =
			(struct task){ .word = usual,
				       .origin = node->origin,
				       .wanted = node->shape,
				       .fallback = node->form };
}

/* Drops the wanted forms that have a form by now, and those that no form could serve. */
static bool is_open(const struct search *search, struct goal *goal)
{
	size_t kept = 0;
	for (size_t i = 0; i < goal->count; i++) {
		enum misfit misfit =
			encoding_table_encode(search->table, &goal->wanted_forms[i].instruction,
					      goal->wanted_forms[i].address)
				.misfit;
		if (misfit == MISFIT_UNCERTAIN || misfit == MISFIT_RANGE)
			goal->wanted_forms[kept++] = goal->wanted_forms[i];
	}
	goal->count = kept;
	return kept;
}

/* Puts wanted forms' values into a form. nvdisasm prints some values as a shape of their own:
 * IMAD.MOV.
 */
static bool try_values(struct search *search, const struct goal *goal, const struct form *form,
		       size_t most)
{
	const char *wanted =
		strcmp(form->shape, goal->wanted_forms->instruction.shape) ? NULL : form->shape;
	size_t tried = 0;
	for (const struct wanted_form *wanted_form = goal->wanted_forms;
	     wanted_form < goal->wanted_forms + goal->count && tried < most; wanted_form++) {
		const struct value *culprit;
		word_t word;
		if (form_encode(form, &wanted_form->instruction, wanted_form->address, &word,
				&culprit) <= MISFIT_UNCERTAIN)
			tried += try_once(search, word_plain(word), form->origin, wanted);
	}
	return tried;
}

static bool has_same_modifiers(const char *one, const char *other)
{
	size_t length = (size_t)(shape_operands(one) - one);
	return !strncmp(one, other, length) && shape_operands(other) == other + length;
}

/* A modifier can bring an operand with it, so a word with the right modifiers counts as closer. */
static int remoteness(const struct goal *goal, const struct node *node)
{
	return 2 * traits_distance(&goal->traits, &node->traits) +
	       (has_same_modifiers(node->shape, goal->wanted_forms->instruction.shape) ? 0 : 3) +
	       (node->origin == ORIGIN_SWEEP ? 5 : (int)node->origin);
}

static bool is_unexpanded(const struct goal *goal, const struct node *node)
{
	(void)goal;
	return !node->expanded;
}

static bool is_unadopted_match(const struct goal *goal, const struct node *node)
{
	return !node->adopted && (node->form || !node->probed) &&
	       !strcmp(node->shape, goal->wanted_forms->instruction.shape);
}

static bool takes_values(const struct goal *goal, const struct node *node)
{
	return node->form && !strcmp(shape_operands(node->shape),
				     shape_operands(goal->wanted_forms->instruction.shape));
}

static struct node *closest(const struct operation *operation, const struct goal *goal,
			    bool (*eligible)(const struct goal *, const struct node *))
{
	struct node *best = NULL;
	int least = INT_MAX;
	for (size_t i = 0; i < operation->count; i++) {
		struct node *node = operation->nodes[i];
		int distance = remoteness(goal, node) +
			       2 * goal->fatigue[word_get(node->word, 0, OPERATION_BITS)];
		if (distance < least && eligible(goal, node)) {
			best = node;
			least = distance;
		}
	}
	return best;
}

static void explore(struct search *search, const struct operation *operation, struct goal *goal)
{
	struct node *node = closest(operation, goal, takes_values);
	if (node && node->form)
		try_values(search, goal, node->form, 1);
	for (int i = 0;
	     i <= goal->rounds_without_gain && (node = closest(operation, goal, is_unexpanded));
	     i++) {
		if (remoteness(goal, node) < goal->closest) {
			goal->closest = remoteness(goal, node);
			goal->rounds_without_gain = -1;
		} else {
			goal->fatigue[word_get(node->word, 0, OPERATION_BITS)]++;
		}
		examine(search, node, true);
	}
	goal->rounds_without_gain++;
}

/* Queues the goal's tasks for this round. Returns false if nothing is left to do. */
static bool plan(struct search *search, struct goal *goal)
{
	if (!is_open(search, goal))
		return false;
	const char *shape = goal->wanted_forms->instruction.shape;
	const struct operation *operation = encoding_index_operation(&search->index, shape);
	const struct form_set *set = encoding_table_forms(search->table, shape);
	if (!operation)
		return false;
	for (size_t i = 0; set && i < set->count; i++)
		if (try_values(search, goal, set->forms[i], 32))
			return true;
	struct node *match = closest(operation, goal, is_unadopted_match);
	if (match && match->form)
		adopt(search, match);
	else if (match)
		examine(search, match, false);
	else if (!set && goal->rounds_without_gain < PATIENCE)
		explore(search, operation, goal);
	else
		return false;
	return true;
}

static void add_neighbours(const struct task *task, word_t **words, size_t *count)
{
	static const int register_fields[] = { 16, 24, 32, 40, 48, 64 };
	word_t word = task->word;
	for (int first = MODIFIERS_AT; first < CONTROL_AT - 1; first++)
		for (word_t pattern = 3; pattern < 1 << WINDOW; pattern += 2)
			if (!(pattern << first & CONTROL_MASK))
				*APPEND(*words, *count) = word ^ pattern << first;
	for (uint64_t form = 0; form < 16; form++)
		*APPEND(*words, *count) = word_set(word_set(word, OPERATION_BITS, 3, form),
						   UNIFORM_FORM_BIT, 1, form >> 3);
	for (int bit = 0; bit < OPERATION_BITS; bit++)
		*APPEND(*words, *count) = word ^ ONE_BIT(bit);
	/* RZ and URZ can vanish from an address, and from the end of the operands. */
	for (size_t i = 0; i < ARRAY_SIZE(register_fields); i++) {
		*APPEND(*words, *count) = word | WORD_MASK(register_fields[i], 8);
		*APPEND(*words, *count) = word_set(word, register_fields[i], 8, 63);
	}
	/* Special registers are names, spread over a whole byte. */
	for (uint64_t value = 0; value < 256 && strstr(shape_operands(task->node->shape), "SR");
	     value++)
		*APPEND(*words, *count) = word_set(word, 72, 8, value);
}

static void take_form(struct search *search, const struct task *task,
		      const struct decoding *decoding)
{
	struct form form;
	bool legal =
		form_learn(task->word, decoding->texts + task->first,
			   decoding->addresses + task->first, search->table->uniform_zero, &form);
	form.origin = task->origin;
	if (task->node) {
		if (legal && !task->node->form && task->node->word == task->word)
			task->node->form = xmemdup(&form, sizeof form);
	} else if (task->wanted && legal && !strcmp(form.shape, task->wanted)) {
		encoding_table_add_form(search->table, &form);
	} else if (task->fallback) {
		encoding_table_add_form(search->table, task->fallback);
	}
}

static struct error *run_batch(struct search *search, size_t *next_task)
{
	autofree word_t *words = NULL;
	size_t count = 0, first_task = *next_task;
	for (; *next_task < search->task_count && count < BATCH_WORDS; ++*next_task) {
		struct task *task = &search->tasks[*next_task];
		word_t probe[PROBE_SIZE];
		task->first = count;
		form_probe(task->word, probe);
		for (size_t i = 0; i < PROBE_SIZE; i++)
			*APPEND(words, count) = probe[i];
		if (task->expand)
			add_neighbours(task, &words, &count);
		task->count = count - task->first;
	}
	CLEANUP(decoding_free) struct decoding decoding = { 0 };
	TRY(oracle_decode_anywhere(search->table->arch, words, count, &decoding));
	for (const struct task *task = search->tasks + first_task;
	     task < search->tasks + *next_task; task++) {
		take_form(search, task, &decoding);
		for (size_t i = task->first; i < task->first + task->count; i++) {
			struct instruction seen;
			if (instruction_read(decoding.texts[i], &seen) &&
			    words[i] == word_plain(words[i]))
				encoding_index_add(&search->index, words[i], seen.shape,
						   MAX(task->origin, ORIGIN_NEAR_COMPILER));
		}
	}
	return NULL;
}

static int compare_wanted_forms(const void *a, const void *b)
{
	return strcmp(((const struct wanted_form *)a)->instruction.shape,
		      ((const struct wanted_form *)b)->instruction.shape);
}

static struct error *run_rounds(struct search *search, struct goal *goals, size_t count,
				const struct progress *progress)
{
	for (int round = 1; round <= MOST_ROUNDS; round++) {
		size_t open = 0;
		search->task_count = 0;
		for (size_t i = 0; i < count; i++)
			if (plan(search, &goals[i]))
				goals[open++] = goals[i];
		if (!(count = open))
			break;
		progress_say(progress, "learning sm_%u: round %d, %zu form%s to go",
			     search->table->arch, round, count, count == 1 ? "" : "s");
		for (size_t next = 0; next < search->task_count;)
			TRY(run_batch(search, &next));
	}
	return NULL;
}

struct error *search_forms(struct encoding_table *table, struct wanted_form *wanted_forms,
			   size_t count, const struct progress *progress)
{
	autofree struct goal *goals = NULL;
	size_t goal_count = 0;
	qsort(wanted_forms, count, sizeof *wanted_forms, compare_wanted_forms);
	for (size_t i = 0; i < count; i++) {
		if (!i || compare_wanted_forms(&wanted_forms[i - 1], &wanted_forms[i]))
			*APPEND(goals, goal_count) =
				(struct goal){ &wanted_forms[i], 0,
					       traits_of(wanted_forms[i].instruction.shape),
					       INT_MAX };
		goals[goal_count - 1].count++;
	}
	struct search search = { .table = table };
	encoding_index_open(&search.index, table);
	struct error *err = run_rounds(&search, goals, goal_count, progress);
	encoding_index_close(&search.index);
	tdestroy(search.tried, free);
	free(search.tasks);
	return err;
}
