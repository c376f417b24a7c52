/*
 * The agent's rules and its bookkeeping of graphs. The tests ask as the daemon does, and call the
 * hooked functions as a program does. A rule for version N gives a launch a grid of N blocks.
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/hooks/gates.h"
#include "agent/service/dispatch.h"
#include "agent/service/job.h"
#include "table_driver.h"
#include "wire/rules.h"

enum { THREADS = 6, CHANGES = 300 };

static struct channel channel = { .daemon.word = 1 };
static CUcontext context;
static CUmodule module;
static CUfunction kernel;

/* Gives the code of the error, or 0. */
static int try_to(enum channel_op op, uint64_t address, uint64_t length)
{
	channel.claim = CLAIM_OPEN;
	channel.request =
		(struct channel_request){ sizeof channel.request, op,	   (uintptr_t)context,
					  gate_unloads()->ended,  address, length };
	dispatch_serve(&channel);
	return channel.reply.code;
}

static uint64_t ask(enum channel_op op, uint64_t address, uint64_t length)
{
	if (try_to(op, address, length))
		fail_msg("%s", channel.reply.message);
	return channel.reply.value;
}

static void assert_says(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void assert_declined(enum channel_op op, uint64_t rule, const char *cause)
{
	assert_int_equal(try_to(op, rule, 0), ERR_NO_FAST_ROUTE);
	assert_says(channel.reply.message, cause);
}

static void write_order(uint32_t version)
{
	*(struct rule_order *)channel.bytes =
		(struct rule_order){ (uintptr_t)kernel, sizeof version,
				     .shape = { .dimensions[GRID_X] = { 0, 1 },
						.steps = { { SHAPE_NUMBER, version } } },
				     .name = "new" };
}

static uint64_t stage(uint32_t version)
{
	write_order(version);
	uint64_t rule = ask(CHANNEL_STAGE, 0, 0);
	memcpy(channel.bytes, &version, sizeof version);
	ask(CHANNEL_FILL, rule, sizeof version);
	return rule;
}

static uint64_t prepare(uint32_t version)
{
	uint64_t rule = stage(version);
	ask(CHANNEL_PREPARE, rule, 0);
	return rule;
}

static int try_switch(uint64_t rule, enum rule_state state)
{
	*(struct rule_switch *)channel.bytes = (struct rule_switch){ rule, state };
	return try_to(CHANNEL_SWITCH, 0, 1);
}

static void collect(void)
{
	ask(CHANNEL_RETIRE, 0, 0);
	ask(CHANNEL_UNLOAD, 0, 0);
}

static uint64_t redirect(uint32_t version)
{
	uint64_t rule = prepare(version);
	ask(CHANNEL_TRY, rule, 0);
	assert_int_equal(try_switch(rule, RULE_IN_FORCE), 0);
	collect();
	return rule;
}

static void revert(uint64_t rule)
{
	assert_int_equal(try_switch(rule, RULE_IDLE), 0);
	collect();
}

static struct rule_report report_of(uint64_t rule)
{
	const struct rule_report *reports = (const void *)channel.bytes;
	for (size_t i = ask(CHANNEL_RULES, 0, 0); i--;)
		if (reports[i].rule == rule)
			return reports[i];
	return (struct rule_report){ 0 };
}

/* The version that the last call ran. All of its nodes must have that, and its grid. */
static uint32_t version_of_runs(size_t count, uint32_t first_argument)
{
	REQUIRE(runs.count == count);
	for (uint32_t i = 0; i < count; i++) {
		const struct run *run = &runs.items[i];
		REQUIRE(run->version == runs.items->version && run->width == run->version);
		REQUIRE(run->argument == (i ? i : first_argument));
	}
	return runs.items->version;
}

static uint32_t launch(uint32_t argument)
{
	REQUIRE(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &argument }, NULL));
	return version_of_runs(1, argument);
}

struct chain {
	CUgraph template;
	CUgraphExec executable;
	CUgraphNode nodes[MOST_NODES];
	uint32_t argument; /* of the first node */
};

enum { LENGTH = MOST_NODES - 1 };

/* Its last node has that type, and runs nothing. */
static struct chain chain_make(CUgraphNodeType last)
{
	struct chain chain = { 0 };
	chain.template = driver_chain(kernel, LENGTH, chain.nodes);
	driver_add_node(chain.template, last);
	REQUIRE(!cuGraphInstantiateWithFlags(&chain.executable, chain.template, 0));
	return chain;
}

static void chain_forget(struct chain *chain)
{
	REQUIRE(!chain->template || !cuGraphDestroy(chain->template));
	chain->template = NULL;
}

static void chain_free(struct chain *chain)
{
	chain_forget(chain);
	REQUIRE(!cuGraphExecDestroy(chain->executable));
}

static void chain_update(struct chain *chain, uint32_t argument)
{
	CUDA_KERNEL_NODE_PARAMS_v2 own = { kernel, 1, 1, 1, 1, 1, 1, 0, (void *[]){ &argument } };
	REQUIRE(!cuGraphExecKernelNodeSetParams(chain->executable, *chain->nodes, &own));
	chain->argument = argument;
}

static uint32_t replay(const struct chain *chain)
{
	REQUIRE(!cuGraphLaunch(chain->executable, NULL));
	return version_of_runs(LENGTH, chain->argument);
}

static void test_a_rule_works_only_while_it_is_in_force(void **state)
{
	(void)state;
	uint64_t rule = prepare(2);
	assert_int_equal(launch(7), 1);
	assert_int_equal(try_switch(rule, RULE_IN_FORCE), 0);
	assert_int_equal(launch(8), 2);
	assert_int_equal(try_switch(rule, RULE_PAUSED), 0);
	collect();
	assert_int_equal(launch(9), 1);
	assert_int_equal(try_switch(rule, RULE_IN_FORCE), 0);
	assert_int_equal(launch(10), 2);
	assert_int_equal(report_of(rule).launches, 2);
	uint64_t successor = redirect(3);
	assert_int_equal(launch(11), 3);
	assert_int_equal(driver.modules, 2);
	assert_int_equal(try_switch(rule, RULE_IN_FORCE), ERR_MODULE_GONE);
	revert(successor);
	assert_int_equal(launch(12), 1);
}

static void test_a_rule_that_cannot_be_made_is_declined(void **state)
{
	(void)state;
	driver.fails_parameters = true;
	write_order(2);
	assert_declined(CHANNEL_STAGE, 0, "does not tell the agent that kernel's parameters");
	write_order(2);
	uint64_t rule = ask(CHANNEL_STAGE, 0, 0);
	assert_declined(CHANNEL_PREPARE, rule, "whole of the new code");
	assert_int_equal(try_to(CHANNEL_FILL, rule, 5), ERR_NO_FAST_ROUTE);
	rule = stage(2);
	driver.fails_load = true;
	assert_declined(CHANNEL_PREPARE, rule, "does not load the new code (CUDA_ERROR_OUT_OF");
	assert_declined(CHANNEL_TRY, rule, "not loaded");
	assert_int_not_equal(try_switch(rule, RULE_IN_FORCE), 0);
	assert_int_equal(launch(0), 1);
}

static void test_a_launch_that_cannot_follow_runs_the_old_kernel(void **state)
{
	(void)state;
	uint64_t rule = redirect(2);
	driver.fails_launch = true;
	assert_int_equal(launch(3), 1);
	assert_says(report_of(rule).miss, "refused the new launch: CUDA_ERROR_OUT_OF_MEMORY");
	void *extra[] = { &extra, &(uint32_t){ 4 }, CU_LAUNCH_PARAM_END };
	assert_int_equal(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra), 0);
	assert_int_equal(version_of_runs(1, 4), 1);
	assert_says(report_of(rule).miss, "unknown form");
	struct chain chain = chain_make(CU_GRAPH_NODE_TYPE_EMPTY);
	chain_forget(&chain);
	driver.fails_graph_launch = true;
	assert_int_equal(replay(&chain), 1);
	assert_says(report_of(rule).miss, "refused to launch its rebuilt graph");
	assert_int_equal(report_of(rule).missed, 2 + LENGTH);
	assert_int_equal(report_of(rule).launches, 0);
	chain_free(&chain);
	revert(rule);
}

static void test_a_rule_does_not_pass_to_the_next_owner_of_a_handle(void **state)
{
	(void)state;
	uint64_t rule = redirect(2);
	struct chain chain = chain_make(CU_GRAPH_NODE_TYPE_EMPTY);
	assert_int_equal(replay(&chain), 2);
	cuModuleUnload(module);
	assert_ptr_equal(driver_load(1, &module), kernel);
	assert_int_equal(launch(0), 1);
	assert_true(report_of(rule).is_orphan);
	assert_int_equal(try_switch(rule, RULE_IN_FORCE), ERR_MODULE_GONE);
	chain_free(&chain);
}

static void test_a_graph_gets_a_twin_only_without_a_template(void **state)
{
	(void)state;
	struct chain chain = chain_make(CU_GRAPH_NODE_TYPE_EMPTY);
	uint64_t rule = redirect(2);
	assert_int_equal(replay(&chain), 2);
	chain_update(&chain, 9);
	assert_int_equal(replay(&chain), 2);
	assert_int_equal(driver.executables, 1);
	chain_forget(&chain);
	assert_int_equal(driver.templates, 0);
	int waits = driver.waits;
	assert_int_equal(replay(&chain), 2);
	assert_int_equal(replay(&chain), 2);
	assert_int_equal(driver.executables, 2);
	assert_int_equal(report_of(rule).launches, 4 * LENGTH);
	/* Launches stay in turn: one wait as the twin takes over, and one as it hands back. */
	assert_int_equal(driver.waits, waits + 1);
	revert(rule);
	assert_int_equal(driver.executables, 1);
	assert_int_equal(driver.modules, 1);
	assert_int_equal(replay(&chain), 1);
	assert_int_equal(driver.waits, waits + 2);
	chain_free(&chain);
}

static void test_a_graph_that_can_have_no_twin_keeps_its_template(void **state)
{
	(void)state;
	const CUgraphNodeType types[] = { CU_GRAPH_NODE_TYPE_MEM_ALLOC, CU_GRAPH_NODE_TYPE_MEM_FREE,
					  CU_GRAPH_NODE_TYPE_CONDITIONAL,
					  CU_GRAPH_NODE_TYPE_BATCH_MEM_OP };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct chain chain = chain_make(types[i]);
		chain_forget(&chain);
		assert_int_equal(driver.templates, 1);
		uint64_t rule = redirect(2);
		assert_int_equal(replay(&chain), 2);
		revert(rule);
		assert_int_equal(replay(&chain), 1);
		chain_free(&chain);
		assert_int_equal(driver.templates, 0);
	}
}

static void test_an_older_graph_that_can_have_no_twin_declines_a_rule(void **state)
{
	(void)state;
	const struct {
		CUgraphNodeType type;
		const char *cause;
	} cases[] = { { CU_GRAPH_NODE_TYPE_CONDITIONAL, "conditional nodes" },
		      { CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT, "semaphores" },
		      { CU_GRAPH_NODE_TYPE_HOST, "keeps in an unknown way" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct chain chain = chain_make(cases[i].type);
		/* The table leads past the hook, as if there had been none yet. */
		cuda.cuGraphDestroy(chain.template);
		chain.template = NULL;
		assert_declined(CHANNEL_TRY, prepare(2), cases[i].cause);
		assert_int_equal(replay(&chain), 1);
		chain_free(&chain);
	}
}

static void *replay_once(void *chain)
{
	REQUIRE(replay(chain) == 2);
	return NULL;
}

static void test_a_thread_in_a_launch_keeps_the_kernel_loaded(void **state)
{
	(void)state;
	pthread_t thread;
	struct chain chain = chain_make(CU_GRAPH_NODE_TYPE_EMPTY);
	uint64_t rule = redirect(2);
	driver.holds_graph_launches = true;
	pthread_create(&thread, NULL, replay_once, &chain);
	while (!driver.is_holding)
		sleep_ms(1);
	revert(rule);
	assert_int_equal(driver.modules, 2);
	assert_declined(CHANNEL_TRY, prepare(3), "stuck in the launch of a graph");
	driver.holds_graph_launches = false;
	pthread_join(thread, NULL);
	assert_int_equal(replay(&chain), 1);
	chain_free(&chain);
}

/*
 * Every third change reverts, and the others redirect. `begun` rises before a change and
 * `ended` after it, so a launch must run a version from between the two.
 */
static _Atomic uint32_t begun, ended;
static atomic_bool stopping;

struct launcher {
	pthread_t thread;
	size_t index;
	_Atomic uint64_t launches;
};

/* A use of these must not order the threads, which would hide races. */
#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

static uint32_t version_after(uint32_t change)
{
	return change % 3 ? change + 1 : 1;
}

static void require_recent(uint32_t version, uint32_t earliest)
{
	bool is_recent = false;
	for (uint32_t change = earliest; change <= PEEK(begun); change++)
		is_recent |= version == version_after(change);
	REQUIRE(is_recent);
}

/* Each treats its graph in another way, and now and then takes a new one. */
static void *keep_launching(void *launcher)
{
	struct launcher *own = launcher;
	CUgraphNodeType last =
		own->index == 4 ? CU_GRAPH_NODE_TYPE_MEM_ALLOC : CU_GRAPH_NODE_TYPE_EMPTY;
	struct chain chain = chain_make(last);
	for (uint32_t round = 1; !PEEK(stopping); round++) {
		uint32_t earliest = PEEK(ended);
		require_recent(own->index ? replay(&chain) : launch(round), earliest);
		atomic_fetch_add_explicit(&own->launches, own->index ? LENGTH : 1,
					  memory_order_relaxed);
		if (own->index == 2)
			chain_update(&chain, round);
		if (own->index > 2 && round % 8 == 3)
			chain_forget(&chain);
		if (own->index > 3 && round % 8 == 0) {
			chain_free(&chain);
			chain = chain_make(last);
		}
	}
	chain_free(&chain);
	return NULL;
}

static void test_launches_of_many_threads_follow_many_changes(void **state)
{
	(void)state;
	struct launcher launchers[THREADS] = { 0 };
	uint64_t rule = 0, launches = 0;
	for (size_t i = 0; i < THREADS; i++) {
		launchers[i].index = i;
		pthread_create(&launchers[i].thread, NULL, keep_launching, &launchers[i]);
	}
	for (uint32_t change = 1; change <= CHANGES; change++) {
		begun = change;
		if (version_after(change) == 1)
			revert(rule);
		else
			rule = redirect(version_after(change));
		ended = change;
		struct launcher *one = &launchers[change % THREADS];
		for (uint64_t before = PEEK(one->launches); PEEK(one->launches) <= before + LENGTH;)
			sleep_ms(0.01);
	}
	stopping = true;
	for (size_t i = 0; i < THREADS; i++) {
		pthread_join(launchers[i].thread, NULL);
		launches += launchers[i].launches;
	}
	const struct launch_count *counts = (const void *)channel.bytes;
	for (size_t i = ask(CHANNEL_COUNTS, 0, 0); i--;)
		launches -= counts[i].function == (uintptr_t)kernel ? counts[i].launches : 0;
	assert_int_equal(launches, 0);
}

static int start_agent(void **state)
{
	(void)state;
	uint64_t address;
	driver_start((struct layout *)channel.bytes, &address, &context);
	return try_to(CHANNEL_HOOK, address, 0) || gate_lay(GATE_UNLOADS);
}

static int load_kernel(void **state)
{
	(void)state;
	kernel = driver_load(1, &module);
	return 0;
}

/* Nothing of the agent's may be left in the driver. */
static int unload_kernel(void **state)
{
	(void)state;
	collect();
	cuModuleUnload(module);
	return driver.modules || driver.templates || driver.executables || driver.events ||
	       ask(CHANNEL_RULES, 0, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, load_kernel, unload_kernel)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_rule_works_only_while_it_is_in_force),
		TEST(test_a_rule_that_cannot_be_made_is_declined),
		TEST(test_a_launch_that_cannot_follow_runs_the_old_kernel),
		TEST(test_a_rule_does_not_pass_to_the_next_owner_of_a_handle),
		TEST(test_a_graph_gets_a_twin_only_without_a_template),
		TEST(test_a_graph_that_can_have_no_twin_keeps_its_template),
		TEST(test_an_older_graph_that_can_have_no_twin_declines_a_rule),
		TEST(test_a_thread_in_a_launch_keeps_the_kernel_loaded),
		TEST(test_launches_of_many_threads_follow_many_changes),
	};
	return cmocka_run_group_tests(tests, start_agent, NULL);
}
