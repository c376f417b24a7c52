#include "unit.h"

static void assert_hex(const char *text, const char *expected)
{
	CLEANUP(bytes_free) struct bytes bytes = { 0 };
	assert_ok(hex_parse(text, &bytes));
	autofree char *again = hex_format(bytes.data, bytes.size);
	assert_string_equal(again, expected);
}

TEST(hex_is_read_as_people_type_it)
{
	assert_hex("00Ff1a", "00ff1a");
	assert_hex(" 00 ff\r\n\r\n1a\r\n", "00ff1a");
	assert_hex("0x00, 0XFF, 0x1a", "00ff1a");
}

TEST(doubtful_hex_is_refused)
{
	struct bytes bytes;
	assert_error(hex_parse("0x40400000", &bytes), ERR_INVALID_PARAMS, "memory order");
	assert_error(hex_parse("0 ff", &bytes), ERR_INVALID_PARAMS, "1 hex digits");
	assert_error(hex_parse("00 fg", &bytes), ERR_INVALID_PARAMS, "character 5");
	assert_error(hex_parse(" ", &bytes), ERR_INVALID_PARAMS, "no bytes");
}

TEST(numbers_are_decimal_or_hex)
{
	static const char *const wrong[] = { "", "-1", "0x", "1e3", " 1", "18446744073709551616" };
	uint64_t value = 0;
	assert_true(number_parse("010", &value) && value == 10);
	assert_true(number_parse("0X1f", &value) && value == 31);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(number_parse(wrong[i], &value));
}

TEST(nothing_printable_steers_a_terminal)
{
	autofree char *safe = printable("\x1b[2J\n\xc2\x9b\xff\xc3\xa9\xe2\x80", false);
	assert_string_equal(safe, "\\x1b[2J\\x0a\\xc2\\x9b\\xff\xc3\xa9\\xe2\\x80");
}

TEST(utf16_becomes_utf8)
{
	uint8_t data[] = { 0xff, 0xfe, 'a', 0, 0xe9, 0, 0 };
	autofree char *text = NULL;
	assert_ok(file_decode_text(&(struct bytes){ data, 6 }, "f", &text));
	assert_string_equal(text, "a\xc3\xa9");
	assert_error(file_decode_text(&(struct bytes){ data + 2, 4 }, "f", &text), ERR_BAD_FORMAT,
		     "not text");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hex_is_read_as_people_type_it),
		cmocka_unit_test(doubtful_hex_is_refused),
		cmocka_unit_test(numbers_are_decimal_or_hex),
		cmocka_unit_test(nothing_printable_steers_a_terminal),
		cmocka_unit_test(utf16_becomes_utf8),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
