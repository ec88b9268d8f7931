// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-bufferize | FileCheck %s

// CHECK-LABEL: func @epilogue
// CHECK-SAME: %arg2: memref<2x2x1xf32> {miopen.constant = dense<1.0
// CHECK-SAME: buffers = ["arg0", "result0", "constant0"]
// CHECK-NOT: miopen.scratch
// CHECK: miopen.fused_epilogue %arg1 (%arg0 :
// CHECK: miopen.conv1d
// CHECK-NEXT: return
func.func @epilogue(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %w = arith.constant dense<1.0> : tensor<2x2x1xf32>
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_map (%0, %x) {epilogue} : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.addf %p, %q : f32
    miopen.yield %r : f32
  }
  return %1 : tensor<1x2x4xf32>
}

// The map writes its part in place. The argument has to be copied into its own.
// CHECK-LABEL: func @concat
// CHECK-NOT: miopen.scratch
// CHECK: math.tanh
// CHECK: miopen.map (%arg0)
// CHECK-NEXT: ^bb0(%[[SAME:.*]]: f32)
// CHECK-NEXT: miopen.yield %[[SAME]]
// CHECK-NOT: miopen.map
func.func @concat(%x: tensor<1x2x4xf32>) -> tensor<1x4x4xf32> {
  %0 = miopen.tensor_map (%x) : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  %1 = miopen.tensor_concat (%0, %x) {axis = 1} : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x4x4xf32>
  return %1 : tensor<1x4x4xf32>
}

// Each buffer is overwritten while its old values are still needed, so those are copied first.
// CHECK-LABEL: func @exchange
// CHECK: %[[SAVED:.*]] = miopen.scratch
// CHECK-NEXT: miopen.map (%arg0) to %[[SAVED]]
// CHECK: to %arg0
// CHECK: miopen.map (%[[SAVED]]) to %arg1
func.func @exchange(%x: memref<2x4xf32>, %y: memref<2x4xf32>) {
  %0 = miopen.tensor_load %x : memref<2x4xf32> to tensor<2x4xf32>
  %1 = miopen.tensor_load %y : memref<2x4xf32> to tensor<2x4xf32>
  miopen.tensor_store %1 to %x : tensor<2x4xf32> to memref<2x4xf32>
  miopen.tensor_store %0 to %y : tensor<2x4xf32> to memref<2x4xf32>
  return
}
