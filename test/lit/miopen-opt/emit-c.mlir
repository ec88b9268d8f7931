// With no arch, or with a GPU's, the kernels are for `cpu`. A CPU that the IR names is kept.
// RUN: miopen-gen --operation gemm -m 64 -n 64 -k 8 | miopen-opt --emit=c | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: miopen-gen --operation gemm -m 64 -n 64 -k 8 --arch cpu:avx512 | miopen-opt --emit=c \
// RUN:   | filecheck %s --check-prefixes=CHECK,AVX512
// RUN: miopen-gen --operation gemm -m 64 -n 64 -k 8 -c | not miopen-opt --emit=c 2>&1 | filecheck %s --check-prefix=GPU

// AVX2: // tiles: cpu:lanes=8,
// AVX512: // tiles: cpu:lanes=16,
// CHECK: KERNEL void group_of_gemm_0(
// CHECK: void run_gemm_0(
// CHECK: #pragma omp parallel for
// CHECK: void part_of_gemm_0(

// GPU: error: C runs work-groups of one item, but this kernel was made for a GPU
