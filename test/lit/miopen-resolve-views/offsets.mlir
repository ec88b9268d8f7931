// RUN: miopen-opt %s -miopen-resolve-views | FileCheck %s

// CHECK-LABEL: func.func @past_32_bits
// CHECK:       miopen.launch {{.*}} index_bits = 64
func.func @past_32_bits(%x: memref<4x1073741824xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 4} {
    %v = miopen.load %x[%group, 0] : memref<4x1073741824xf32>, f32
    miopen.store %v, %x[%group, 1] : memref<4x1073741824xf32>, f32
  }
  return
}

// CHECK-LABEL: func.func @strided
// CHECK:       miopen.flatten %arg0 : {{.*}} to memref<12xf32>
// CHECK:       miopen.buffer_load %{{.*}}[%c2] stride 3 :
func.func @strided(%x: memref<4xf32, strided<[3], offset: 2>>, %y: memref<4xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    %v = miopen.load %x[lane] : memref<4xf32, strided<[3], offset: 2>>, vector<4xf32>
    miopen.store %v, %y[lane] : memref<4xf32>, vector<4xf32>
  }
  return
}

// Only the second group reads outside, which gives zero.
// CHECK-LABEL: func.func @outside
// CHECK:       %[[INSIDE:.*]] = miopen.in_range {{.*}} : index to i1
// CHECK:       miopen.buffer_load {{.*}} if %[[INSIDE]] :
// CHECK-NOT:   miopen.in_range
func.func @outside(%x: memref<2xf32>, %y: memref<2xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 2} {
    %v = miopen.load %x[%group + 1] : memref<2xf32>, f32
    miopen.store %v, %y[%group] : memref<2xf32>, f32
  }
  return
}
