// RUN: miopen-opt %s -split-input-file -verify-diagnostics

func.func @f() {
  // expected-error @+1 {{miopen.barrier belongs inside a miopen.launch}}
  miopen.barrier
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{grid_size and block_size must be at least 1}}
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 0} {
    miopen.barrier
  }
  return
}

// -----

func.func @f() {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{the space must be local or private}}
    %0 = miopen.alloc "global" : memref<4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{expected 2 coordinates, but found 1}}
    %0 = miopen.load %x[%group] : memref<4x8xf32>, f32
  }
  return
}

// -----

func.func @f(%x: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{is not affine}}
    %0 = miopen.load %x[%group * %item, 0] : memref<4x8xf32>, f32
  }
  return
}

// -----

func.func @f(%x: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{lanes of f32, not vector<3xf32>}}
    %0 = miopen.load %x[0, lane] : memref<4x8xf32>, vector<3xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4x8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{8 lanes do not divide the extent 4}}
    miopen.threadwise_copy %x to %x {lanes = 8, read_dim = 0, write_dim = 1}
      : memref<4x8xf32> to memref<4x8xf32>
  }
  return
}

// -----

func.func @f(%x: memref<1x4x4xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{'accumulate' takes no value}}
    miopen.blockwise_gemm %x = %x * %x {accumulate = false}
      : memref<1x4x4xf32> = memref<1x4x4xf32> * memref<1x4x4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<1x4x4xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{'steps' must be from 1 to 64, but is 0}}
    miopen.threadwise_gemm %x = %x * %x {lanes = 1, vector = "n", steps = 0}
      : memref<1x4x4xf32> = memref<1x4x4xf32> * memref<1x4x4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<1x999x999xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    // expected-error @+1 {{it unrolls into 998001 steps, past the limit of 32768}}
    miopen.threadwise_gemm %x = %x * %x {lanes = 1, vector = "n"}
      : memref<1x999x999xf32> = memref<1x999x999xf32> * memref<1x999x999xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4x8xf32>) {
  // expected-error @+1 {{flattens to memref<32xf32>}}
  %0 = miopen.flatten %x : memref<4x8xf32> to memref<30xf32>
  return
}
