// RUN: miopen-opt %s -miopen-resolve-views | FileCheck %s

// The four bytes of a word are neighbours in memory, so one load reads them.
// CHECK-LABEL: func.func @side_by_side
// CHECK:       miopen.buffer_load {{.*}}reinterpret
// CHECK-NOT:   miopen.buffer_load
// CHECK-NOT:   arith.ori
// CHECK:       miopen.buffer_store
func.func @side_by_side(%x: memref<1x8x1xui8>, %y: memref<2xi32>) {
  %words = miopen.words %x {bits = 8, count = 4} : memref<1x8x1xui8> to memref<1x2x1xi32>
  miopen.launch "k" (%group, %item) {block_size = 2, grid_size = 1} {
    %word = miopen.load %words[0, %item, 0] : memref<1x2x1xi32>, i32
    miopen.store %word, %y[%item] : memref<2xi32>, i32
  }
  return
}

// Here they lie three apart, so each is loaded by itself and shifted into its place.
// CHECK-LABEL: func.func @apart
// CHECK-COUNT-4: miopen.buffer_load
// CHECK-COUNT-3: arith.ori
// CHECK:       miopen.buffer_store
func.func @apart(%x: memref<1x8x3xui8>, %y: memref<2xi32>) {
  %words = miopen.words %x {bits = 8, count = 4} : memref<1x8x3xui8> to memref<1x2x3xi32>
  miopen.launch "k" (%group, %item) {block_size = 2, grid_size = 1} {
    %word = miopen.load %words[0, %item, 1] : memref<1x2x3xi32>, i32
    miopen.store %word, %y[%item] : memref<2xi32>, i32
  }
  return
}
