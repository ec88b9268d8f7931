// RUN: miopen-opt %s --arch cpu -miopen-affix-params -miopen-conv-to-gemm --verify-each-numerically | FileCheck %s
// RUN: miopen-opt %s --arch cpu -miopen-affix-params -miopen-conv-to-gemm | miopen-run - --verify
// RUN: miopen-opt %s --arch cpu -miopen-affix-params -miopen-conv-to-gemm \
// RUN:   | not miopen-opt --arch cpu --workspace_limit 0 --emit=plan 2>&1 | FileCheck %s --check-prefix=LIMIT
// RUN: sed 's/\["k", "c", "x"\]/["k", "x", "c"]/; s/8x4x3xf32/8x3x4xf32/' %s \
// RUN:   | not miopen-opt --arch cpu -miopen-affix-params -miopen-conv-to-gemm 2>&1 | FileCheck %s --check-prefix=AGREE

!Filter = memref<8x4x3xf32>
!Input = memref<2x7x4xf32>
!Output = memref<2x7x8xf32>

// The input has its channels last. Its copy has them first, as the filter does, and holds the padding too.
// CHECK-LABEL: func.func @channels_last
// CHECK:       miopen.scratch "reordered_input" : memref<2x4x9xf32>
// CHECK:       miopen.copy {{.*}} : memref<2x4x9xf32> to memref<2x4x9xf32>
// CHECK:       miopen.gemm {{.*}} : memref<1x8x14xf32> = memref<1x12x8xf32> * memref<1x12x14xf32>
//
// LIMIT: error: {{.*}}already copied to scratch
// AGREE: error: {{.*}}whose filter and input differ in order
func.func @channels_last(%filter: !Filter, %input: !Input, %output: !Output) {
  miopen.conv1d(%filter, %input, %output) {
    filter_layout = ["k", "c", "x"], input_layout = ["ni", "wi", "ci"], output_layout = ["no", "wo", "ko"],
    padding = [1, 1], perf_config = "reordered:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=4,k_per_block=4"
  } : !Filter, !Input, !Output
  return
}
