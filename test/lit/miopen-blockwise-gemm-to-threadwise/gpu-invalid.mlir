// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-blockwise-gemm-to-threadwise

func.func @rank(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1,
      params = #miopen.params<gpu, blockSize = 4, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2, mPerThread = 2, nPerThread = 4>} {
    // expected-error @+1 {{blocks are 1 x rows x columns}}
    miopen.blockwise_copy %x to %y : memref<4x8xf32> to memref<4x8xf32>
  }
  return
}

// -----

func.func @too_many_items(%x: memref<1x4x8xf32>, %y: memref<1x4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1,
      params = #miopen.params<gpu, blockSize = 4, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2, mPerThread = 2, nPerThread = 4>} {
    // expected-error @+1 {{asks for 8 items, but the work-group has 4}}
    miopen.blockwise_copy %x to %y {along = 2, items = [4, 2], runs = [1, 4]} : memref<1x4x8xf32> to memref<1x4x8xf32>
  }
  return
}

// -----

func.func @no_runs(%x: memref<1x4x8xf32>, %y: memref<1x4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1,
      params = #miopen.params<gpu, blockSize = 4, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2, mPerThread = 2, nPerThread = 4>} {
    // expected-error @+1 {{must be two positive numbers each}}
    miopen.blockwise_copy %x to %y {along = 2, items = [2, 2]} : memref<1x4x8xf32> to memref<1x4x8xf32>
  }
  return
}
