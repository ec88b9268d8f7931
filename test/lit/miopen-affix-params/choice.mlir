// The schedule follows `arch`, and a `perf_config` is taken as it is.
// RUN: miopen-opt %s -miopen-affix-params -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK-LABEL: func.func @by_arch
// CHECK-SAME:  problem = "conv batch=2 in_channels=16 out_channels=32 input_size=9 filter_size=2"
// CHECK-NEXT:  miopen.conv1d{{.*}} params = #miopen.params<cpu, lanes = 4,
func.func @by_arch(%filter: memref<1x32x16x2xf32>, %input: memref<2x1x16x9xf32>, %output: memref<2x1x32x8xf32>) {
  miopen.conv1d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    arch = "cpu:sse"
  } : memref<1x32x16x2xf32>, memref<2x1x16x9xf32>, memref<2x1x32x8xf32>
  return
}

// CHECK-LABEL: func.func @by_perf_config
// CHECK-NEXT:  miopen.gemm {{.*}}params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>
func.func @by_perf_config(%a: memref<1x5x3xf32>, %b: memref<1x5x9xf32>, %c: memref<1x3x9xf32>) {
  miopen.gemm %c = %a * %b {perf_config = "cpu:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=8,k_per_block=2"}
    : memref<1x3x9xf32> = memref<1x5x3xf32> * memref<1x5x9xf32>
  return
}
