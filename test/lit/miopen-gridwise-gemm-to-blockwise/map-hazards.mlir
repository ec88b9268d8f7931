// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-gridwise-gemm-to-blockwise

func.func @transpose_in_place(%x: memref<4x4xf32>) {
  %turned = miopen.transform %x by [#miopen.transform_map<affine_map<(d0, d1) -> (d1, d0)> by [<PassThrough ["b", "a"] at [0, 1] -> ["b", "a"] at [1, 0]>] bounds = [4, 4] -> [4, 4]>] : memref<4x4xf32> to memref<4x4xf32>
  // expected-error @below {{miopen.map reads and writes %x in parts that may overlap}}
  miopen.map (%turned) to %x : (memref<4x4xf32>) to memref<4x4xf32> {
  ^bb0(%value: f32):
    miopen.yield %value : f32
  }
  return
}

// -----

func.func @sums_over_their_own_terms(%x: memref<4x4xf32>) {
  %column = miopen.transform %x by [#miopen.transform_map<affine_map<(d0) -> (d0, 0)> by [<PassThrough ["a"] at [0] -> ["a"] at [0]>, <ConstDim{0, 4} [] at [] -> ["b"] at [1]>] bounds = [4] -> [4, 4]>] : memref<4x4xf32> to memref<4xf32>
  // expected-error @below {{miopen.reduction reads and writes %x in parts that may overlap}}
  miopen.reduction "sum" (%x) to %column : (memref<4x4xf32>) to memref<4xf32> {
  ^bb0(%term: f32):
    miopen.yield %term : f32
  }
  return
}

// -----

func.func @many_writers(%x: memref<2x4xf32>, %y: memref<4xf32>) {
  %repeated = miopen.transform %y by [#miopen.transform_map<affine_map<(d0, d1) -> (d1)> by [<AddDim{2} ["a"] at [0] -> [] at []>, <PassThrough ["b"] at [1] -> ["b"] at [0]>] bounds = [2, 4] -> [4]>] : memref<4xf32> to memref<2x4xf32>
  // expected-error @below {{miopen.map would write some elements more than once}}
  miopen.map (%x) to %repeated : (memref<2x4xf32>) to memref<2x4xf32> {
  ^bb0(%value: f32):
    miopen.yield %value : f32
  }
  return
}
