// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-fuse-elementwise -miopen-fold-batch-norm | FileCheck %s

#by_channel = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d1)> by [<AddDim{1} ["n"] at [0] -> [] at []>, <PassThrough ["c"] at [1] -> ["c"] at [0]>, <AddDim{4} ["w"] at [2] -> [] at []>] bounds = [1, 2, 4] -> [2]>
#by_pixel = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d2)> by [<AddDim{1} ["n"] at [0] -> [] at []>, <AddDim{2} ["c"] at [1] -> [] at []>, <PassThrough ["w"] at [2] -> ["w"] at [0]>] bounds = [1, 2, 4] -> [4]>

// CHECK-LABEL: func @bias_and_scale
// CHECK-NEXT: %[[W:.*]] = arith.constant dense<{{.*}}2.0{{.*}}4.0{{.*}}3.0{{.*}}4.0{{.*}}e+01{{.*}}> : tensor<2x2x1xf32>
// CHECK-NEXT: miopen.tensor_conv %arg0, %[[W]]
// CHECK-NEXT: arith.constant dense<{{.*}}4.0{{.*}}1.0{{.*}}e+02{{.*}}> : tensor<1x2x1xf32>
// CHECK: {epilogue}
// CHECK: arith.addf
// CHECK-NEXT: miopen.yield
func.func @bias_and_scale(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : tensor<2x2x1xf32>
  %c = arith.constant dense<[2.0, 10.0]> : tensor<2xf32>
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_view %c by [#by_channel] : tensor<2xf32> to tensor<1x2x4xf32>
  %2 = miopen.tensor_map (%0, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.addf %p, %q : f32
    miopen.yield %r : f32
  }
  %3 = miopen.tensor_map (%2, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %3 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @not_per_channel
// CHECK: arith.mulf
func.func @not_per_channel(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : tensor<2x2x1xf32>
  %c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_view %c by [#by_pixel] : tensor<4xf32> to tensor<1x2x4xf32>
  %2 = miopen.tensor_map (%0, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @weights_would_overflow
// CHECK: arith.mulf
func.func @weights_would_overflow(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %w = arith.constant dense<[[[1.0e10], [2.0]], [[3.0], [4.0]]]> : tensor<2x2x1xf32>
  %c = arith.constant dense<[1.0e30, 10.0]> : tensor<2xf32>
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_view %c by [#by_channel] : tensor<2xf32> to tensor<1x2x4xf32>
  %2 = miopen.tensor_map (%0, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @weights_are_an_argument
// CHECK: arith.mulf
func.func @weights_are_an_argument(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>) -> tensor<1x2x4xf32> {
  %c = arith.constant dense<[2.0, 10.0]> : tensor<2xf32>
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x4xf32>, tensor<2x2x1xf32>) -> tensor<1x2x4xf32>
  %1 = miopen.tensor_view %c by [#by_channel] : tensor<2xf32> to tensor<1x2x4xf32>
  %2 = miopen.tensor_map (%0, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x4xf32>
}
