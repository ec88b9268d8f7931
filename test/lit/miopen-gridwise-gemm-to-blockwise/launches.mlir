// Each op that computes becomes a launch, in order.
// RUN: miopen-opt %s -miopen-lowering -miopen-gridwise-gemm-to-blockwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK-LABEL: func.func @conv1d_bwd_data
// CHECK:       miopen.launch "fill_0"
// CHECK:       miopen.launch "conv1d_bwd_data_1"
// CHECK:       miopen.launch "reduce_2"
// CHECK-NOT:   miopen.launch
func.func @conv1d_bwd_data(%filter: memref<1x4x3x1xf32>, %input: memref<2x1x3x7xf32>, %output: memref<2x1x4x3xf32>) {
  miopen.conv1d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    strides = [3],
    perf_config = "cpu:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=8,k_per_block=2,split_k=2"
  } : memref<1x4x3x1xf32>, memref<2x1x3x7xf32>, memref<2x1x4x3xf32>
  return
}
