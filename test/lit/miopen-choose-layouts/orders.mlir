// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-choose-layouts | FileCheck %s

#swap = #miopen.transform_map<affine_map<(d0, d1) -> (d1, d0)> by [<PassThrough ["a", "b"] at [0, 1] -> ["b", "a"] at [1, 0]>] bounds = [4, 2] -> [2, 4]>

// CHECK-LABEL: func @channels_last
// CHECK: miopen.tensor_conv {{.*}}order = [0 : i32, 2 : i32, 1 : i32]
// CHECK: miopen.tensor_map (%0) {order = [0 : i32, 2 : i32, 1 : i32]}
// CHECK: miopen.tensor_conv {{.*}}groups = 1 : i64, padding
func.func @channels_last(%x: tensor<1x2x4xf32>, %w: tensor<16x2x1xf32>, %v: tensor<2x16x1xf32>) -> tensor<1x2x4xf32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<16x2x1xf32>) -> tensor<1x16x4xf32>
  %1 = miopen.tensor_map (%0) : (tensor<1x16x4xf32>) -> tensor<1x16x4xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  %2 = miopen.tensor_conv %1, %v {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x16x4xf32>, tensor<2x16x1xf32>) -> tensor<1x2x4xf32>
  return %2 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @follows_a_transpose
// CHECK: miopen.tensor_map (%0) {order = [1 : i32, 0 : i32]}
// CHECK: miopen.tensor_map (%1) {order = [0, 1]}
func.func @follows_a_transpose(%x: tensor<2x4xf32>) -> tensor<4x2xf32> {
  %0 = miopen.tensor_view %x by [#swap] : tensor<2x4xf32> to tensor<4x2xf32>
  %1 = miopen.tensor_map (%0) : (tensor<4x2xf32>) -> tensor<4x2xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  %2 = miopen.tensor_map (%1) {order = [0, 1]} : (tensor<4x2xf32>) -> tensor<4x2xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<4x2xf32>
}
