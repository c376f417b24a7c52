#include "agent/service/kernel.h"

#include "cuda/kernels.h"

_Static_assert(offsetof(struct mailbox, started) == 128 && offsetof(struct mailbox, words) == 256 &&
		       sizeof(struct channel_word) == 48 && OUTCOME_CANCELLED == 6,
	       "the PTX has these numbers");

/* clang-format off */
/*
 * Runs `body` for each of the first `count` words. %word locates the word in the mailbox, and %code
 * is the address of its instruction.
 */
#define FOR_WORDS(label, count, body) \
	"mov.u32 %i, %thread;\n" \
	label ": setp.ge.u32 %p, %i, " count "; @%p bra " label "_over;\n" \
	"mad.wide.u32 %word, %i, 48, %box; ld.volatile.global.u64 %code, [%word+256];\n" \
	body \
	"add.u32 %i, %i, %threads; bra " label ";\n" \
	label "_over: bar.sync 0; ld.volatile.shared.u32 %outcome, [outcome];\n"
#define COMPARE \
	"ld.volatile.global.v2.u64 {%c, %d}, [%code];" \
	"setp.ne.u64 %p, %a, %c; setp.ne.or.u64 %p, %b, %d, %p;\n"
#define IS_LATE "mov.u64 %b, %globaltimer; setp.gt.u64 %q, %b, %deadline;\n"
#define REPORT \
	"cvt.u64.u32 %a, %outcome; mad.lo.u64 %a, %ticket, 8, %a;" \
	"st.volatile.global.u64 [%box+136], %a;\n"

/*
 * Launches use the state's halves in turn. A half has the count of arrivals, and 128 bytes later
 * the decision: 0 while open, 1 once the last block leads, and then the outcome.
 */
static const char ptx[] =
	PTX_HEADER
	".visible .entry " AGENT_KERNEL "(.param .u64 box, .param .u64 state, .param .u64 ticket,"
	".param .u64 patience, .param .u64 count, .param .u64 changed, .param .u64 sweepers)"
	".maxnreg 32 {\n"
	".shared .u32 leads, outcome; .reg .pred %p, %q;\n"
	".reg .b32 %thread, %threads, %i, %n, %leads, %outcome;\n"
	".reg .b64 %box, %half, %ticket, %deadline, %word, %code, %a, %b, %c, %d;\n"
	"ld.param.u64 %box, [box]; ld.param.u64 %ticket, [ticket]; ld.param.u64 %half, [state];\n"
	"and.b64 %a, %ticket, 1; mad.lo.u64 %half, %a, 256, %half;\n"
	"mov.u32 %thread, %tid.x; mov.u32 %threads, %ntid.x;\n"
	"setp.ne.u32 %p, %thread, 0; @%p bra met;\n"
	"mov.u32 %leads, 0; ld.param.u64 %a, [patience];\n"
	"mov.u64 %deadline, %globaltimer; add.u64 %deadline, %deadline, %a;\n"
	"mov.u32 %i, %ctaid.x; setp.ne.u32 %p, %i, 0; @%p bra arrive;\n"

	"xor.b64 %a, %half, 256; st.global.u32 [%a], 0; st.global.u32 [%a+128], 0;\n"
	"st.volatile.global.u64 [%box+128], %ticket; fence.sc.sys;\n"
	"add.u64 %c, %ticket, %ticket; mov.u32 %outcome, 6;\n"
	"listen: ld.volatile.global.u64 %a, [%box]; setp.eq.u64 %p, %a, %c; @%p bra arrive;\n"
	IS_LATE "setp.gt.or.u64 %p, %a, %c, %q; @%p bra give_up; bra listen;\n"

	"arrive: atom.global.add.u32 %i, [%half], 1; add.u32 %i, %i, 1; mov.u32 %n, %nctaid.x;\n"
	"mov.u32 %outcome, 5; setp.ne.u32 %p, %i, %n; @%p bra wait;\n"
	"atom.global.cas.b32 %i, [%half+128], 0, 1; setp.eq.u32 %p, %i, 0; selp.u32 %leads, 1, 0, %p;\n"
	"bra known;\n"
	"wait: ld.volatile.global.u32 %i, [%half+128]; setp.gt.u32 %p, %i, 1; @%p bra known;\n"
	IS_LATE "setp.eq.and.u32 %p, %i, 0, %q; @!%p bra wait;\n"
	"give_up: atom.global.cas.b32 %i, [%half+128], 0, %outcome; setp.ne.u32 %p, %i, 0; @%p bra wait;\n"
	REPORT
	"known: st.volatile.shared.u32 [leads], %leads; st.volatile.shared.u32 [outcome], 2;\n"

	"met: bar.sync 0; ld.volatile.shared.u32 %leads, [leads]; setp.eq.u32 %p, %leads, 0; @%p bra sweep;\n"
	"ld.param.u32 %n, [count];\n"
	FOR_WORDS("compare", "%n",
		  "ld.volatile.global.v2.u64 {%a, %b}, [%word+272];" COMPARE
		  "@%p st.volatile.global.v2.u64 [%word+272], {%c, %d};"
		  "@%p st.volatile.shared.u32 [outcome], 3;\n")
	"bar.sync 0; setp.ne.u32 %p, %outcome, 2; @%p bra settle; ld.param.u32 %n, [changed];\n"
	FOR_WORDS("write", "%n",
		  "ld.volatile.global.v2.u64 {%a, %b}, [%word+288];"
		  "st.volatile.global.v2.u64 [%code], {%a, %b}; fence.acq_rel.gpu;" COMPARE
		  "@%p st.volatile.shared.u32 [outcome], 4;\n")
	"setp.eq.u32 %p, %outcome, 2; @%p bra decide;\n"
	FOR_WORDS("undo", "%n",
		  "ld.volatile.global.v2.u64 {%a, %b}, [%word+272];"
		  "st.volatile.global.v2.u64 [%code], {%a, %b};\n")
	"settle: fence.acq_rel.sys; bar.sync 0;\n"
	"decide: setp.ne.u32 %p, %thread, 0; @%p bra sweep;\n"
	"st.volatile.global.u32 [%half+128], %outcome;" REPORT

	"sweep: ld.param.u32 %n, [sweepers]; setp.ge.u32 %p, %thread, %n; @%p bra leave;\n"
	"pmevent 0;\n"
	"leave: bar.sync 0; ret;\n}\n";
/* clang-format on */

struct error *kernel_make_agent(struct bytes *ret)
{
	return kernel_make_sweeping(ptx, ret);
}
