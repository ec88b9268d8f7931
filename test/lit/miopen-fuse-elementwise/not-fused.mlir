// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-fuse-elementwise | FileCheck %s

#pad = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d1, d2 - 1)> by [<Pad{0, 0, 0, 0, 1, 1} ["n", "c", "w"] at [0, 1, 2] -> ["n", "c", "w"] at [0, 1, 2]>] bounds = [1, 2, 6] -> [1, 2, 4]>
#by_channel = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d1)> by [<AddDim{1} ["n"] at [0] -> [] at []>, <PassThrough ["c"] at [1] -> ["c"] at [0]>, <AddDim{4} ["w"] at [2] -> [] at []>] bounds = [1, 2, 4] -> [2]>

// CHECK-LABEL: func @still_needed
// CHECK-NOT: epilogue
func.func @still_needed(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>) -> (tensor<1x2x4xf32>, tensor<1x2x4xf32>) {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  // expected-remark @below {{not fused into the op that produces its input: that result is used elsewhere too}}
  %1 = miopen.tensor_map (%0) : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  return %0, %1 : tensor<1x2x4xf32>, tensor<1x2x4xf32>
}

// The map also applies to the padding, which the convolution never stores.
// CHECK-LABEL: func @padded
// CHECK-NOT: epilogue
func.func @padded(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>) -> tensor<1x2x6xf32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_view %0 by [#pad] : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  // expected-remark @below {{through a view that pads, repeats or skips elements}}
  %2 = miopen.tensor_map (%1) : (tensor<1x2x6xf32>) -> tensor<1x2x6xf32> {
  ^bb0(%p: f32):
    %r = math.exp %p : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x6xf32>
}

// CHECK-LABEL: func @repeated
// CHECK-COUNT-2: miopen.tensor_map
func.func @repeated(%x: tensor<1x2x4xf32>, %c: tensor<2xf32>) -> tensor<1x2x4xf32> {
  %0 = miopen.tensor_map (%c) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%p: f32):
    %r = math.exp %p : f32
    miopen.yield %r : f32
  }
  %1 = miopen.tensor_view %0 by [#by_channel] : tensor<2xf32> to tensor<1x2x4xf32>
  // expected-remark @below {{through a view that pads or repeats elements}}
  %2 = miopen.tensor_map (%x, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x4xf32>
}
