// Upstream missed the checks of a padded GEMM in these layouts. K = 27 overruns y, and N = 24 overruns ho.
// RUN: miopen-opt %s -miopen-lowering -miopen-affine-transform -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK-LABEL: func.func @gyxck_gkhwn
// CHECK: {bound_check = [0 : i32, 1 : i32, 0 : i32, 0 : i32, 0 : i32], checked = ["gemmK"], {{.*}} to memref<1x28x4xf32>
// CHECK: {bound_check = [0 : i32, 0 : i32, 1 : i32, 0 : i32, 0 : i32], checked = ["gemmN"], {{.*}} to memref<1x4x32xf32>
func.func @gyxck_gkhwn(%filter: memref<1x3x3x3x4xf32>, %input: memref<1x5x6x3x2xf32>, %output: memref<1x4x3x4x2xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "y", "x", "c", "k"], input_layout = ["gi", "hi", "wi", "ci", "ni"],
    output_layout = ["go", "ko", "ho", "wo", "no"],
    perf_config = "cpu:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=16,k_per_block=2"
  } : memref<1x3x3x3x4xf32>, memref<1x5x6x3x2xf32>, memref<1x4x3x4x2xf32>
  return
}
