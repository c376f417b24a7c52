/* Times from stamps, which a model of the probes writes for launches of known length. */
#include "timer/stamp_log.h"
#include "timer/timer.h"
#include "unit.h"

/* In each block a warp ends at once, and in the last block another ends the launch. */
enum { BLOCKS = 4, TICK = 32, QUICK = 10 * TICK, SHORT = 250 * TICK, LONG = 1000 * TICK };
enum { PERIOD = 2 * LONG, LAG = 50 * TICK, ROUNDS = 100, ALL = 1000 };

static const uint64_t wrap = UINT64_C(1) << STAMP_GRID_AT;

static struct stamps stamps;
static struct sample times;
static struct calms calms;
static struct event {
	uint64_t at;
	unsigned grid, blocks;
	enum { START, FIRST_ENDS, LAST_END } kind;
} events[3 * ALL];
static size_t event_count;

static int reset(void **state __attribute__((unused)))
{
	memset(&stamps, 0, sizeof stamps);
	stamps.turn = 1;
	event_count = times.count = calms.count = 0;
	return 0;
}

static void launch_of(unsigned blocks, unsigned grid, uint64_t start, uint64_t length)
{
	/* The clock wraps around in the middle of each test. */
	start += wrap - UINT64_C(10) * PERIOD;
	events[event_count++] = (struct event){ start, grid, blocks, START };
	events[event_count++] =
		(struct event){ start + MIN(QUICK, length), grid, blocks, FIRST_ENDS };
	events[event_count++] = (struct event){ start + length, grid, blocks, LAST_END };
}

static void launch(unsigned grid, uint64_t start, uint64_t length)
{
	launch_of(BLOCKS, grid, start, length);
}

static int by_time(const void *left, const void *right)
{
	const struct event *one = left, *other = right;
	return one->at == other->at ? (int)one->kind - (int)other->kind
				    : (one->at > other->at) - (one->at < other->at);
}

static void play_block(const struct event *event, size_t block)
{
	uint64_t stamp = event->at % wrap | (uint64_t)event->grid << STAMP_GRID_AT;
	struct stamp_cell *cell = &stamps.cells[block][event->grid % STAMP_LANES];
	uint32_t unit = event->grid | 1;
	bool is_last = block + 1 == event->blocks;
	if (event->kind == START) {
		stamps.log[stamps.logged++] =
			(struct stamp_pair){ stamp | stamps.turn | (block ? 0 : STAMP_FIRST),
					     cell->end | (cell->balance ? STAMP_UNBALANCED : 0) |
						     (is_last ? STAMP_LAST : 0) };
		cell->balance = -unit * (1 + is_last);
	} else if (event->kind == FIRST_ENDS || is_last) {
		cell->end = stamp;
		cell->balance += unit;
	}
}

static void play(void)
{
	qsort(events, event_count, sizeof *events, by_time);
	for (const struct event *event = events; event < events + event_count; event++)
		for (size_t block = 0; block < event->blocks; block++)
			play_block(event, block);
	event_count = 0;
}

static size_t read_all(void)
{
	play();
	return stamp_log_read(&stamps, stamps.logged, &calms, ALL, &times);
}

static void expect_in_turn(uint64_t first, uint64_t second)
{
	for (size_t i = 0; i < times.count; i++)
		assert_int_equal(times.values[i] * 1000, i % 2 ? second : first);
}

TEST(all_but_the_last_launch_are_timed)
{
	for (unsigned step = 0; step <= STAMP_LANES; step++) {
		reset(NULL);
		for (uint64_t i = 0; i < ROUNDS; i++)
			launch(UINT16_MAX - 9 + i * step, i * PERIOD, i % 2 ? SHORT : LONG);
		assert_int_equal(read_all(), 0);
		assert_int_equal(times.count, ROUNDS - 1);
		expect_in_turn(LONG, SHORT);
	}
}

TEST(launches_that_overlap_keep_their_own_times)
{
	for (unsigned way = 0; way < 4; way++) {
		unsigned step = way & 1 ? 2 : 0; /* eager, or a graph's nodes */
		uint64_t second = way & 2 ? SHORT : LONG;
		reset(NULL);
		for (uint64_t i = 0; i < ROUNDS; i++) {
			launch(i * step + 1, i * PERIOD, LONG);
			launch(i * step + 2, i * PERIOD + LAG, second);
		}
		assert_int_equal(read_all(), 0);
		assert_int_equal(times.count, 2 * ROUNDS - 2);
		expect_in_turn(LONG, second);
	}
}

TEST(a_launch_that_still_runs_beside_the_last_has_no_time)
{
	for (uint64_t i = 0; i < 2; i++) {
		launch(2 * i + 1, i * PERIOD, LONG);
		event_count -= i;
		launch(2 * i + 2, i * PERIOD + LAG, SHORT);
	}
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, SHORT);
}

TEST(a_launch_within_another_of_its_lane_keeps_its_time_and_the_other_is_left_out)
{
	launch(1, 0, LONG);
	launch(1 + STAMP_LANES, LAG, SHORT);
	launch(1 + 2 * STAMP_LANES, LAG + 2 * SHORT, SHORT);
	launch(2, PERIOD, LONG);
	assert_int_equal(read_all(), 1);
	assert_int_equal(times.count, 1);
	expect_in_turn(SHORT, SHORT);
}

TEST(a_launch_that_ends_during_another_of_its_lane_has_no_time)
{
	for (unsigned way = 0; way < 4; way++) {
		unsigned step = way & 1 ? 2 * STAMP_LANES : 0;
		uint64_t second = way & 2 ? SHORT : LONG;
		reset(NULL);
		for (uint64_t i = 0; i < ROUNDS; i++) {
			launch(i * step + 1, i * PERIOD, LONG);
			launch(i * step + 1 + STAMP_LANES, i * PERIOD + LONG - LAG, second);
		}
		assert_int_equal(read_all(), 2 * ROUNDS - 1);
		assert_int_equal(times.count, 0);
	}
}

TEST(the_threads_of_one_launch_do_not_stand_in_for_those_of_the_next)
{
	for (uint64_t i = 0; i < ROUNDS; i++)
		launch(i * STAMP_LANES + 1, i * (LONG - LAG), LONG);
	assert_true(read_all() >= ROUNDS - 2);
	assert_int_equal(times.count, 0);
}

TEST(a_launch_that_still_runs_has_no_time_however_many_have_followed)
{
	launch(1, 0, LONG);
	event_count--;
	for (uint64_t i = 1; i < STAMP_LANES; i++)
		launch(i + 1, i * PERIOD, SHORT);
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, STAMP_LANES - 2);
	expect_in_turn(SHORT, SHORT);
}

TEST(a_launch_whose_last_blocks_have_yet_to_start_has_no_time)
{
	launch(1, 0, SHORT);
	launch(2, PERIOD, LONG);
	play();
	stamps.log[BLOCKS - 1].end &= ~(uint64_t)STAMP_LAST;
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 0);
}

TEST(a_block_that_ends_before_its_cell_is_logged_costs_two_times)
{
	for (uint64_t i = 0; i < 5; i++)
		launch(i * STAMP_LANES + 1, i * PERIOD, LONG);
	play();
	struct stamp_pair *early = &stamps.log[2 * BLOCKS + 1];
	early->end = (early->start & ~(uint64_t)STAMP_FLAGS) | STAMP_UNBALANCED;
	early[BLOCKS].end |= STAMP_UNBALANCED;
	assert_int_equal(read_all(), 1);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, LONG);
}

TEST(one_launch_that_is_held_up_causes_no_warning)
{
	uint64_t delay = UINT64_C(2) * ROUNDS * PERIOD;
	for (uint64_t i = 0; i < ROUNDS; i++)
		launch(i + 1, i * PERIOD + (i > ROUNDS / 2 ? delay : 0),
		       i == ROUNDS / 2 ? delay : LONG);
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, ROUNDS - 1);
}

static size_t read_after_calm(uint64_t length)
{
	APPEND(calms.items, calms.count)->length_ms = (double)length / 1e6;
	times.count = 0;
	return read_all();
}

/* In each round the debugger comes during the fourth launch, and reads during the fifth. */
TEST(launches_that_the_debugger_may_have_paused_have_no_time)
{
	uint64_t start = 0, pause = UINT64_C(5) * PERIOD;
	for (unsigned grid = 1, round = 1; round <= 3; round++) {
		for (unsigned i = 0; i < 3; i++, start += PERIOD)
			launch(grid++, start, LONG);
		launch(grid++, start, pause);
		start += pause + LAG;
		launch(grid++, start, pause);
		start += pause + LAG;
		struct event last_end = events[--event_count];
		assert_int_equal(read_after_calm(UINT64_C(3) * PERIOD), 0);
		assert_int_equal(times.count, 3 * round);
		expect_in_turn(LONG, LONG);
		events[event_count++] = last_end;
	}
}

TEST(launches_that_are_rare_lose_nothing_to_the_debugger)
{
	assert_int_equal(read_after_calm(PERIOD), 0);
	for (uint64_t i = 0; i < ROUNDS; i++) {
		launch(i + 1, i * ROUNDS * PERIOD, LONG);
		assert_int_equal(read_after_calm(PERIOD), 0);
		assert_int_equal(times.count, i);
	}
	expect_in_turn(LONG, LONG);
}

TEST(a_launch_within_one_tick_is_left_out)
{
	launch(1, 0, 0);
	launch(2, PERIOD, LONG);
	assert_int_equal(read_all(), 1);
	assert_int_equal(times.count, 0);
}

TEST(a_warning_tells_of_launches_that_were_left_out)
{
	CLEANUP(words_free) struct words warnings = { 0 };
	launch(1, 0, LONG);
	launch(1 + STAMP_LANES, LAG, LONG);
	launch(1 + 2 * STAMP_LANES, PERIOD, LONG);
	struct timer timer = { .recorder.lock = &(struct program_lock){ 0 },
			       .untimable = read_all() };
	timer_explain(&timer, &warnings);
	assert_int_equal(warnings.count, 1);
	assert_non_null(
		strstr(*warnings.items, "2 launches were left out: each may have been mixed up"));
}

TEST(a_log_that_is_cut_anywhere_gives_no_wrong_time)
{
	for (unsigned way = 0; way < 4; way++) {
		unsigned step = way & 1 ? 2 : 0;
		reset(NULL);
		for (uint64_t i = 0; i < ROUNDS; i++) {
			launch(i * step + 1, 2 * i * PERIOD, LONG);
			launch(i * step + 2, 2 * i * PERIOD + (way & 2 ? LAG : PERIOD), LONG);
		}
		play();
		for (size_t count = 0; count < stamps.logged; count++) {
			times.count = 0;
			assert_int_equal(stamp_log_read(&stamps, count, &calms, ALL, &times), 0);
			assert_true(times.count + STAMP_LANES + 2 >= count / BLOCKS);
			expect_in_turn(LONG, LONG);
		}
	}
}

TEST(a_launch_has_no_time_once_an_end_that_no_smaller_one_has_logged_is_lost)
{
	static const unsigned sizes[] = { BLOCKS, 1, 1, 1, BLOCKS };
	for (uint64_t i = 0; i < ARRAY_SIZE(sizes); i++)
		launch_of(sizes[i], i * STAMP_LANES + 1, i * PERIOD, LONG);
	play();
	assert_int_equal(stamp_log_read(&stamps, stamps.logged - BLOCKS, &calms, ALL, &times), 0);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, LONG);
}

TEST(a_pause_in_one_launch_does_not_cost_the_times_of_later_ones)
{
	uint64_t pause = UINT64_C(2) * ROUNDS * PERIOD;
	for (uint64_t i = 0; i < ROUNDS; i++) {
		uint64_t start = i * PERIOD + (i ? pause : 0);
		launch(1, start, i ? LONG : pause);
		launch(2, start + LAG, SHORT);
	}
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 2 * ROUNDS - 2);
}

TEST(a_launch_begins_with_its_earliest_block)
{
	for (uint64_t i = 0; i < 3; i++)
		launch(i + 1, i * PERIOD, LONG);
	play();
	stamps.log[0].start += SHORT;
	stamps.log[BLOCKS].start += SHORT;
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, LONG);
}

TEST(a_nodes_launch_begins_with_its_earliest_block_too)
{
	for (uint64_t i = 0; i < 4; i++)
		launch(1, i * PERIOD, LONG);
	play();
	stamps.log[BLOCKS].start += SHORT;
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 3);
	expect_in_turn(LONG, LONG);
}

TEST(the_rest_of_a_nodes_earlier_launch_is_no_part_of_its_next)
{
	for (uint64_t i = 0; i < 4; i++)
		launch(i % 2 + 1, i * PERIOD, LONG);
	play();
	stamps.log[0].start &= ~(uint64_t)STAMP_FIRST;
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, LONG);
}

TEST(what_an_earlier_turn_has_logged_is_passed_over)
{
	for (uint64_t i = 0; i < ROUNDS; i++)
		launch(1, i * PERIOD, SHORT);
	play();
	stamps.logged = 0;
	stamps.turn++;
	for (uint64_t i = ROUNDS; i < ROUNDS + 3; i++)
		launch(1, i * PERIOD, LONG);
	play();
	stamps.logged += 2 * BLOCKS;
	assert_int_equal(read_all(), 0);
	assert_int_equal(times.count, 2);
	expect_in_turn(LONG, LONG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(all_but_the_last_launch_are_timed, reset),
		cmocka_unit_test_setup(launches_that_overlap_keep_their_own_times, reset),
		cmocka_unit_test_setup(a_launch_that_still_runs_beside_the_last_has_no_time, reset),
		cmocka_unit_test_setup(
			a_launch_within_another_of_its_lane_keeps_its_time_and_the_other_is_left_out,
			reset),
		cmocka_unit_test_setup(a_launch_that_ends_during_another_of_its_lane_has_no_time,
				       reset),
		cmocka_unit_test_setup(
			the_threads_of_one_launch_do_not_stand_in_for_those_of_the_next, reset),
		cmocka_unit_test_setup(
			a_launch_that_still_runs_has_no_time_however_many_have_followed, reset),
		cmocka_unit_test_setup(a_launch_whose_last_blocks_have_yet_to_start_has_no_time,
				       reset),
		cmocka_unit_test_setup(a_block_that_ends_before_its_cell_is_logged_costs_two_times,
				       reset),
		cmocka_unit_test_setup(one_launch_that_is_held_up_causes_no_warning, reset),
		cmocka_unit_test_setup(launches_that_the_debugger_may_have_paused_have_no_time,
				       reset),
		cmocka_unit_test_setup(launches_that_are_rare_lose_nothing_to_the_debugger, reset),
		cmocka_unit_test_setup(a_launch_within_one_tick_is_left_out, reset),
		cmocka_unit_test_setup(a_warning_tells_of_launches_that_were_left_out, reset),
		cmocka_unit_test_setup(a_log_that_is_cut_anywhere_gives_no_wrong_time, reset),
		cmocka_unit_test_setup(
			a_launch_has_no_time_once_an_end_that_no_smaller_one_has_logged_is_lost,
			reset),
		cmocka_unit_test_setup(a_pause_in_one_launch_does_not_cost_the_times_of_later_ones,
				       reset),
		cmocka_unit_test_setup(a_launch_begins_with_its_earliest_block, reset),
		cmocka_unit_test_setup(a_nodes_launch_begins_with_its_earliest_block_too, reset),
		cmocka_unit_test_setup(the_rest_of_a_nodes_earlier_launch_is_no_part_of_its_next,
				       reset),
		cmocka_unit_test_setup(what_an_earlier_turn_has_logged_is_passed_over, reset),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	sample_free(&times);
	free(calms.items);
	return failed;
}
