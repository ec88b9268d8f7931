// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-fuse-elementwise | FileCheck %s

// CHECK-LABEL: func @residual_and_gate
// CHECK-NEXT: %0 = miopen.tensor_conv
// CHECK-NEXT: %1 = miopen.tensor_map (%0, %arg2) {epilogue}
// CHECK: %[[SUM:.*]] = arith.addf
// CHECK-NEXT: %[[GATE:.*]] = math.tanh %[[SUM]]
// CHECK-NEXT: arith.mulf %[[SUM]], %[[GATE]]
// CHECK: return %1
func.func @residual_and_gate(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>, %skip: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_map (%skip, %0) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.addf %p, %q : f32
    miopen.yield %r : f32
  }
  %2 = miopen.tensor_map (%1) : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  %3 = miopen.tensor_map (%1, %2) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %3 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @into_a_reduction
// CHECK-NEXT: miopen.tensor_reduce "sum" (%arg0)
// CHECK: math.exp
func.func @into_a_reduction(%x: tensor<1x2x4xf32>) -> tensor<1x2xf32> {
  %0 = miopen.tensor_map (%x) : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.exp %p : f32
    miopen.yield %r : f32
  }
  %1 = miopen.tensor_reduce "sum" (%0) : (tensor<1x2x4xf32>) -> tensor<1x2xf32> {
  ^bb0(%p: f32):
    miopen.yield %p : f32
  }
  return %1 : tensor<1x2xf32>
}
