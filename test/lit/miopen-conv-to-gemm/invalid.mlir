// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-conv-to-gemm

func.func @open_channels(%filter: memref<1x4x3x3x3xf32>, %input: memref<?x1x?x5x6xf32>, %output: memref<?x1x4x3x4xf32>) {
  // expected-error @+1 {{'ci' is '?', but channels and filter sizes must be static}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<?x1x?x5x6xf32>, memref<?x1x4x3x4xf32>
  return
}

// -----

func.func @phase_without_taps(%filter: memref<1x4x3x1xf32>, %input: memref<2x1x3x7xf32>, %output: memref<2x1x4x3xf32>) {
  // expected-error @+1 {{gemm_id 1 names no phase that has work}}
  miopen.conv1d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    strides = [3], gemm_id = 1
  } : memref<1x4x3x1xf32>, memref<2x1x3x7xf32>, memref<2x1x4x3xf32>
  return
}
