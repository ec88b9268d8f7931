// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-resolve-views

func.func @too_early(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{-miopen-resolve-views cannot take miopen.threadwise_copy: run -miopen-threadwise-gemm-lowering first}}
    miopen.threadwise_copy %x to %y {lanes = 4, read_dim = 1, write_dim = 1}
      : memref<4x8xf32> to memref<4x8xf32>
  }
  return
}

// -----

func.func @dynamic(%x: memref<?xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{lowering needs static sizes}}
    %v = miopen.load %x[0] : memref<?xf32>, f32
    miopen.store %v, %x[1] : memref<?xf32>, f32
  }
  return
}
