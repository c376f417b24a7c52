/* print_gate ARCH: writes the instructions of a gate, for a test to disassemble. */
#include <stdio.h>

#include "cubin/encode.h"
#include "engine/gate.h"

int main(int argc, char **argv)
{
	struct module module = { .arch = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0 };
	struct function kernel = { { .address = 0x7f0000100000 }, &module };
	word_t entry = word_plain(NOP_OPCODE);
	struct gate gate;
	autofree struct error *err =
		gate_make(&kernel, (uint8_t *)&entry,
			  &(struct allocation){ .address = 0x7f0000200000 }, &gate);
	return err || !fwrite(gate.code, GATE_HOLD_AT + 3 * sizeof entry, 1, stdout);
}
