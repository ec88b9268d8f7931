// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-share-kernels -miopen-plan-launches

func.func @unknown_kernel(%x: memref<8xf32>) {
  // expected-error @+1 {{no earlier launch has the kernel "k"}}
  miopen.relaunch(%x) {kernel = "k"} : memref<8xf32>
  return
}

// -----

func.func @name_that_is_code() {
  // expected-error @+1 {{is taken, or is no plain identifier}}
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1, kernel = "k() {} void j"} {
  }
  return
}

// -----

func.func @other_type(%x: memref<8xf32>, %y: memref<4xf32>) {
  %flat = miopen.flatten %x : memref<8xf32> to memref<8xf32>
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 8} {
    %v = miopen.buffer_load %flat[%group] : memref<8xf32>[index], f32
  }
  // expected-error @+1 {{the kernel "k" takes (memref<8xf32>)}}
  miopen.relaunch(%y) {kernel = "k"} : memref<4xf32>
  return
}

// -----

func.func @one_buffer_twice(%x: memref<8xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
  }
  // expected-error @+1 {{a relaunch takes only arguments and scratch buffers, each once}}
  miopen.relaunch(%x, %x) {kernel = "k"} : memref<8xf32>, memref<8xf32>
  return
}

// -----

func.func @not_flattened(%x: memref<8xf32, strided<[2]>>) {
  // expected-error @+1 {{each flattened once}}
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 8} {
    %v = miopen.buffer_load %x[%group] : memref<8xf32, strided<[2]>>[index], f32
  }
  return
}
