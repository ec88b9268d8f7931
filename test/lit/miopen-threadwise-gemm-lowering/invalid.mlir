// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-threadwise-gemm-lowering

func.func @too_early(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{-miopen-threadwise-gemm-lowering cannot take miopen.blockwise_copy: run -miopen-blockwise-gemm-to-threadwise first}}
    miopen.blockwise_copy %x to %y : memref<4x8xf32> to memref<4x8xf32>
  }
  return
}
