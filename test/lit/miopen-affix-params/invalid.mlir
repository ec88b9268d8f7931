// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-affix-params

func.func @arch(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{unknown arch 'z80'}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    arch = "z80"
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @fields(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{it needs 6 fields}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    perf_config = "64,64,64"
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @lanes(%a: memref<1x2x4xf32>, %b: memref<1x2x8xf32>, %c: memref<1x4x8xf32>) {
  // expected-error @+1 {{lanes must be one of 1, 2, 4, 8, 16}}
  miopen.gemm %c = %a * %b {perf_config = "cpu:lanes=3,rows=2,vectors=1,m_per_block=4,n_per_block=8,k_per_block=2"}
    : memref<1x4x8xf32> = memref<1x2x4xf32> * memref<1x2x8xf32>
  return
}

// -----

func.func @open_channels(%filter: memref<1x4x3x3x3xf32>, %input: memref<?x1x?x5x6xf32>, %output: memref<?x1x4x3x4xf32>) {
  // expected-error @+1 {{'ci' is '?', but channels and filter sizes must be static}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<?x1x?x5x6xf32>, memref<?x1x4x3x4xf32>
  return
}
