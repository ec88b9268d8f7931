// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-blockwise-gemm-to-threadwise

func.func @too_early(%a: memref<1x2x4xf32>, %b: memref<1x2x8xf32>, %c: memref<1x4x8xf32>) {
  // expected-error @+1 {{-miopen-blockwise-gemm-to-threadwise cannot take miopen.gridwise_gemm: run -miopen-gridwise-gemm-to-blockwise first}}
  miopen.gridwise_gemm %c = %a * %b
    : memref<1x4x8xf32> = memref<1x2x4xf32> * memref<1x2x8xf32>
  return
}

// -----

func.func @no_params(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{needs a launch with 'params'}}
    miopen.blockwise_copy %x to %y : memref<4x8xf32> to memref<4x8xf32>
  }
  return
}
