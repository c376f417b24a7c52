/* As in the real driver, an exported function may only call through a pointer in writable data. */
#pragma once

#define STUB_WITH(name, pushes)                                                                    \
	__attribute__((used)) __typeof__(name) *behind_##name = do_##name;                         \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"   \
		"push %rbp\nmov %rsp, %rbp\n" pushes "call *behind_" #name                         \
		"(%rip)\nleave\nret\n.size " #name ", . - " #name "\n.popsection")

#define STUB(name) STUB_WITH(name, "")

/* For a function whose last two arguments lie on the stack. */
#define STUB_OF_EIGHT(name) STUB_WITH(name, "push 24(%rbp)\npush 16(%rbp)\n")

#define STUB_OF_TEN(name)                                                                          \
	STUB_WITH(name, "push 40(%rbp)\npush 32(%rbp)\npush 24(%rbp)\npush 16(%rbp)\n")

/* The first push aligns the stack. */
#define STUB_OF_ELEVEN(name)                                                                       \
	STUB_WITH(name, "push %rax\npush 48(%rbp)\npush 40(%rbp)\npush 32(%rbp)\npush 24(%rbp)\n"  \
			"push 16(%rbp)\n")
