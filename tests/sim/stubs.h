/* As in the real driver, an exported function may only call through a pointer in writable data. */
#pragma once

#define STUB(name)                                                                                 \
	__attribute__((used)) __typeof__(name) *behind_##name = do_##name;                         \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"   \
		"push %rbp\ncall *behind_" #name "(%rip)\npop %rbp\nret\n.popsection")
