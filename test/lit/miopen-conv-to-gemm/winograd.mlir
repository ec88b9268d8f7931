// RUN: miopen-opt %s --arch cpu -miopen-affix-params -miopen-conv-to-gemm --verify-each-numerically | FileCheck %s
// RUN: sed 's/padding = \[1, 1, 1, 1\]/padding = [2, 2, 2, 2], dilations = [2, 2]/' %s \
// RUN:   | not miopen-opt --arch cpu -miopen-affix-params -miopen-conv-to-gemm 2>&1 | FileCheck %s --check-prefix=DILATED

!Filter = memref<8x4x3x3xf32>
!Input = memref<1x4x7x5xf32>
!Output = memref<1x8x7x5xf32>

// G holds the taps, the points of a 4x4 patch, or the pixels of a 2x2 tile. Patches overlap, and start in the padding.
// CHECK: <Merge{3, 3} ["gemmG"] at [0] -> ["y", "x"]
// CHECK: <Embed{1, 2, -1} ["hpatch", "htile"]
// CHECK: <Merge{4, 4} ["gemmG"] at [0] -> ["hpatch", "wpatch"]
// The 7x5 output grows to whole tiles, 4 by 3 of them.
// CHECK: <Pad{0, 1, 0, 1} ["hopad", "wopad"]
// CHECK: <Merge{2, 2} ["gemmG"] at [0] -> ["hpixel", "wpixel"]
//
// CHECK-LABEL: func.func @three_by_three
// CHECK:       miopen.gemm {{.*}}a_matrix = {{.*}} : tensor<4x3xf32>
// CHECK-SAME:  b_matrix = {{.*}} : tensor<4x4xf32>
// CHECK-SAME:  c_matrix = {{.*}} : tensor<2x4xf32>
// CHECK-SAME:  : memref<4x8x12xf32> = memref<9x4x8xf32> * memref<16x4x12xf32>
//
// DILATED: error: {{.*}}Winograd
func.func @three_by_three(%filter: !Filter, %input: !Input, %output: !Output) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["k", "c", "y", "x"], input_layout = ["ni", "ci", "hi", "wi"],
    output_layout = ["no", "ko", "ho", "wo"], padding = [1, 1, 1, 1],
    perf_config = "winograd:tile=2,lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=4,k_per_block=4"
  } : !Filter, !Input, !Output
  return
}
