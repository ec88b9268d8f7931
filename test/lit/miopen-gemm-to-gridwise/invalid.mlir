// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-gemm-to-gridwise

func.func @too_early(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{-miopen-gemm-to-gridwise cannot take miopen.conv2d: run -miopen-conv-to-gemm first}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @empty(%a: memref<1x2x4xf32>, %b: memref<1x2x0xf32>, %c: memref<1x4x0xf32>) {
  // expected-error @+1 {{lowering needs sizes of at least 1}}
  miopen.gemm %c = %a * %b
    : memref<1x4x0xf32> = memref<1x2x4xf32> * memref<1x2x0xf32>
  return
}

// -----

func.func @empty_with_params(%a: memref<1x2x4xf32>, %b: memref<1x2x0xf32>, %c: memref<1x4x0xf32>) {
  // expected-error @+1 {{lowering needs sizes of at least 1}}
  miopen.gemm %c = %a * %b {params = #miopen.params<direct, lanes = 1, vector = n>}
    : memref<1x4x0xf32> = memref<1x2x4xf32> * memref<1x2x0xf32>
  return
}
