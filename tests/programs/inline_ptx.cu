// Barriers, memory accesses and asynchronous operations for the assembler. Compiled, and never run.
#include <stdint.h>

#define KERNEL(name)                                                                               \
	extern "C" __global__ void name(unsigned *p, unsigned a, unsigned b, uint64_t x, uint64_t y)
// %0 is a result, %1 a pointer, %2 and %3 are 32 bits wide, and %4 and %5 are 64 bits wide.
#define PTX(text)                                                                                  \
	asm volatile("{ .reg .pred q; .reg .b16 h; .reg .b32 t<8>; .reg .b64 w;"                   \
		     "setp.ne.u32 q, %3, 0; cvt.u16.u32 h, %3;" text "; }"                         \
		     : "+r"(p[threadIdx.x])                                                        \
		     : "l"(p), "r"(a), "r"(b), "l"(x), "l"(y)                                      \
		     : "memory")
#define TO_SHARED ".shared::cluster.global.mbarrier::complete_tx::bytes"

// Each kernel is compiled for one architecture, since learning its forms takes seconds.
#if __CUDA_ARCH__ == 900
KERNEL(barriers)
{
	PTX("bar.sync 1, 64; bar.sync %2, 96; bar.sync 2, %3; bar.sync %2, %3; bar.sync %2");
	PTX("bar.arrive 1, 64; bar.arrive %2, 96; bar.arrive 2, %3; bar.arrive %2, %3");
	PTX("bar.red.popc.u32 %0, 1, 64, q");
	PTX("bar.red.popc.u32 %0, %2, %3, !q");
	PTX("bar.red.and.pred q, 3, %3, q; bar.red.or.pred q, %2, 128, q; selp.u32 %0, 1, 2, q");
	PTX("barrier.sync 15, 1024; barrier.arrive 7, 256");
}
#endif

#if __CUDA_ARCH__ == 800
KERNEL(accesses)
{
	p += threadIdx.x;
	PTX("ld.global.nc.L2::128B.u8 %0, [%1+3]; st.global.cs.u16 [%1+6], %0");
	PTX("ld.acquire.gpu.u32 %0, [%4]; st.release.sys.u32 [%5], %0");
	PTX("atom.global.cas.b32 %0, [%1], %2, %3; atom.cas.b32 %0, [%4], %0, %3");
	PTX("atom.global.exch.b32 %0, [%1], %2; atom.inc.u32 %0, [%4], %0");
	PTX("red.global.add.u64 [%1], %4; red.global.add.f32 [%1+8], %2; red.min.s32 [%4], %2");
	PTX("red.shared.add.u32 [%0], 1; red.shared.add.u32 [%2], 1");
	PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.cg.shared.global [%2], [%1+16], 16, "
	    "%3");
	PTX("cp.async.commit_group; cp.async.wait_group 1; cp.async.mbarrier.arrive.shared.b64 "
	    "[%2]");
	PTX("ld.global.L2::cache_hint.u32 %0, [%1], %4; st.global.L2::cache_hint.u32 [%1+4], %0, "
	    "%5");
	PTX("prefetch.global.L2 [%1]; prefetch.L1 [%4]; discard.global.L2 [%1], 128");
	PTX("applypriority.global.L2::evict_normal [%1], 128; prefetch.global.L2::evict_last [%1]");
	PTX("isspacep.shared q, %4; selp.u32 %0, 1, 2, q");
}
#endif

#if __CUDA_ARCH__ == 900
KERNEL(mbarriers)
{
	PTX("mbarrier.init.shared.b64 [%2], 32; mbarrier.init.shared.b64 [%0], %3");
	PTX("mbarrier.arrive.shared.b64 w, [%2]; mbarrier.test_wait.shared.b64 q, [%2], w; "
	    "selp.u32 %0, 1, 2, q");
	PTX("mbarrier.arrive_drop.shared.b64 _, [%0]; mbarrier.inval.shared.b64 [%2]");
	PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3; mbarrier.expect_tx.shared.b64 [%0], "
	    "64");
	PTX("mbarrier.complete_tx.shared.b64 [%2], %3; mbarrier.arrive.shared.b64 _, [%0], %3");
	PTX("mbarrier.try_wait.parity.shared.b64 q, [%2], %3; selp.u32 %0, 1, 2, q");
	PTX("mbarrier.try_wait.parity.shared.b64 q, [%0], %3, 1000; selp.u32 %0, 1, 2, q");
	PTX("mapa.shared::cluster.u32 t0, %2, %3; "
	    "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [t0]");
	PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %2, [%3]");
	PTX("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait");
	PTX("fence.proxy.async; elect.sync %0|q, -1; griddepcontrol.wait; "
	    "griddepcontrol.launch_dependents");
}

KERNEL(tma)
{
	PTX("cp.async.bulk" TO_SHARED " [%2], [%1], 256, [%3]");
	PTX("cp.async.bulk.global.shared::cta.bulk_group [%1], [%2], %3");
	PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%1], [%2], %3");
	PTX("cp.async.bulk.prefetch.L2.global [%1], %3; prefetch.tensormap [%4]");
	PTX("cp.async.bulk.tensor.1d" TO_SHARED " [%2], [%4, {%3}], [%3]");
	PTX("cp.async.bulk.tensor.2d" TO_SHARED ".L2::cache_hint [%2], [%4, {%2, %3}], [%3], %5");
	PTX("cp.async.bulk.tensor.3d" TO_SHARED
	    ".multicast::cluster [%2], [%4, {%2, %3, 1}], [%3], h");
	PTX("cp.async.bulk.tensor.4d" TO_SHARED ".im2col [%2], [%4, {%2, %3, 1, 2}], [%3], {h, h}");
	PTX("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%4, {%2, %3, 1, 2, 3}], [%2]");
	PTX("cp.reduce.async.bulk.tensor.2d.global.shared::cta.max.bulk_group [%4, {%2, %3}], "
	    "[%2]");
	PTX("cp.async.bulk.prefetch.tensor.2d.L2.global [%4, {%2, %3}]");
	PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group "
	    "1");
	PTX("fence.proxy.tensormap::generic.acquire.gpu [%4], 128");
	PTX("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%2, %3}");
}

extern "C" __global__ void __launch_bounds__(384, 1) roles(float *x)
{
	if (threadIdx.x < 128)
		asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
	else
		asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
	x[threadIdx.x]++;
}

#define WGMMA(text)                                                                                \
	PTX("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text ";"                     \
	    "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0")
KERNEL(wgmma)
{
	WGMMA("m64n8k16.f32.f16.f16 {%0, t1, t2, t3}, %4, %5, q, 1, 1, 0, 1");
	WGMMA("m64n16k16.f32.bf16.bf16 {%0, t1, t2, t3, t4, t5, t6, t7}, {%2, %3, %2, %3}, %5, 0, "
	      "1, -1, 0");
	WGMMA("m64n8k8.f32.tf32.tf32 {%0, t1, t2, t3}, %4, %5, 1, 1, 1");
	WGMMA("m64n8k32.f32.e4m3.e5m2 {%0, t1, t2, t3}, %4, %5, q, 1, 1");
	WGMMA("m64n8k32.s32.s8.u8 {%0, t1, t2, t3}, %4, %5, q");
}
#endif

#if __CUDA_ARCH__ == 1000
#define TCGEN05(group, lanes)                                                                      \
	PTX("tcgen05.alloc" group ".sync.aligned.shared::cta.b32 [%2], 64");                       \
	PTX("tcgen05.mma" group ".kind::f16 [%2], %4, %5, %3, q");                                 \
	PTX("tcgen05.mma" group ".kind::f16 [%2], %4, %5, %3, " lanes ", q, 3");                   \
	PTX("tcgen05.mma" group ".kind::tf32 [%2], [%3], %5, %3, 0");                              \
	PTX("tcgen05.mma" group ".kind::i8.collector::a::fill [%2], %4, %5, %3, 1");               \
	PTX("tcgen05.mma.sp" group ".kind::f8f6f4 [%2], %4, %5, [%3], %3, q");                     \
	PTX("tcgen05.mma" group ".kind::mxf8f6f4.block_scale [%2], %4, %5, %3, [%2], [%3], q");    \
	PTX("tcgen05.mma" group                                                                    \
	    ".kind::mxf4nvf4.block_scale.scale_vec::4X [%2], [%3], %5, %3, [%2], [%3], q");        \
	PTX("tcgen05.cp" group ".128x256b [%2], %4; tcgen05.shift" group ".down [%2]");            \
	PTX("tcgen05.cp" group ".32x128b.warpx4 [%2+4], %4");                                      \
	PTX("tcgen05.cp" group ".64x128b.warpx2::02_13.b8x16.b6x16_p32 [%2], %4");                 \
	PTX("tcgen05.commit" group ".mbarrier::arrive::one.b64 [%4]");                             \
	PTX("tcgen05.commit" group ".mbarrier::arrive::one.multicast::cluster.b64 [%4], h");       \
	PTX("tcgen05.relinquish_alloc_permit" group ".sync.aligned");                              \
	PTX("tcgen05.dealloc" group ".sync.aligned.b32 %2, 64")

KERNEL(one_block)
{
	TCGEN05(".cta_group::1", "{%2, %3, %2, %3}");
	PTX("tcgen05.mma.ws.cta_group::1.kind::f16.collector::b1::use [%2], %4, %5, %3, q, %4");
	PTX("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%2]; tcgen05.wait::ld.sync.aligned");
	PTX("tcgen05.ld.sync.aligned.16x256b.x2.pack::16b.b32 {%0, t1, t2, t3, t4, t5, t6, t7}, "
	    "[%2+8]");
	PTX("tcgen05.ld.sync.aligned.16x32bx2.x2.b32 {%0, t1}, [%2], 16");
	PTX("tcgen05.st.sync.aligned.16x64b.x2.unpack::16b.b32 [%2], {%0, %3}");
	PTX("tcgen05.st.sync.aligned.32x32b.x4.b32 [%2+4], {%0, %3, %0, %3}; "
	    "tcgen05.wait::st.sync.aligned");
	PTX("tcgen05.fence::before_thread_sync; tcgen05.fence::after_thread_sync");
}

KERNEL(two_blocks)
{
	TCGEN05(".cta_group::2", "{%2, %3, %2, %3, %2, %3, %2, %3}");
	PTX("cp.async.bulk.tensor.2d" TO_SHARED ".cta_group::2 [%2], [%4, {%2, %3}], [%3]");
	PTX("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 "
	    "[%2], [%3]");
}
#endif
