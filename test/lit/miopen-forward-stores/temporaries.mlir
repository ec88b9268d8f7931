// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-forward-stores | FileCheck %s

#swap = #miopen.transform_map<affine_map<(d0, d1) -> (d1, d0)> by [<PassThrough ["a", "b"] at [0, 1] -> ["b", "a"] at [1, 0]>] bounds = [4, 2] -> [2, 4]>

// CHECK-LABEL: func @through_a_temporary
// CHECK-NEXT: %0 = miopen.tensor_load %arg0
// CHECK-NEXT: %1 = miopen.tensor_view %0
// CHECK-NEXT: miopen.tensor_store %1 to %arg1
// CHECK-NEXT: return
func.func @through_a_temporary(%x: memref<2x4xf32>, %y: memref<4x2xf32>) {
  %temporary = miopen.scratch "t" : memref<2x4xf32>
  %0 = miopen.tensor_load %x : memref<2x4xf32> to tensor<2x4xf32>
  miopen.tensor_store %0 to %temporary : tensor<2x4xf32> to memref<2x4xf32>
  %turned = miopen.transform %temporary by [#swap] : memref<2x4xf32> to memref<4x2xf32>
  %1 = miopen.tensor_load %turned : memref<4x2xf32> to tensor<4x2xf32>
  miopen.tensor_store %1 to %y : tensor<4x2xf32> to memref<4x2xf32>
  return
}

// CHECK-LABEL: func @written_in_between
// CHECK: miopen.fill %[[TEMPORARY:.*]] :
// CHECK-NEXT: miopen.tensor_load %[[TEMPORARY]]
func.func @written_in_between(%x: memref<2x4xf32>, %y: memref<2x4xf32>) {
  %temporary = miopen.scratch "t" : memref<2x4xf32>
  %0 = miopen.tensor_load %x : memref<2x4xf32> to tensor<2x4xf32>
  miopen.tensor_store %0 to %temporary : tensor<2x4xf32> to memref<2x4xf32>
  miopen.fill %temporary : memref<2x4xf32>
  %1 = miopen.tensor_load %temporary : memref<2x4xf32> to tensor<2x4xf32>
  miopen.tensor_store %1 to %y : tensor<2x4xf32> to memref<2x4xf32>
  return
}
