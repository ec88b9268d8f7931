// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-fold-constants | FileCheck %s

#pad = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d1, d2 - 1)> by [<Pad{0, 0, 0, 0, 1, 1} ["n", "c", "w"] at [0, 1, 2] -> ["n", "c", "w"] at [0, 1, 2]>] bounds = [1, 2, 6] -> [1, 2, 4]>
#by_channel = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d1)> by [<AddDim{1} ["n"] at [0] -> [] at []>, <PassThrough ["c"] at [1] -> ["c"] at [0]>, <AddDim{4} ["w"] at [2] -> [] at []>] bounds = [1, 2, 4] -> [2]>

// The root is taken while compiling, of two values and not of their eight repeats.
// CHECK-LABEL: func @whole_op
// CHECK-NEXT: %[[ROOTS:.*]] = arith.constant dense<{{.*}}2.0{{.*}}3.0{{.*}}> : tensor<1x2x1xf32>
// CHECK-NEXT: %[[VIEW:.*]] = miopen.tensor_view %[[ROOTS]]
// CHECK-NEXT: miopen.tensor_map (%arg0, %[[VIEW]])
// CHECK-NOT: math.sqrt
func.func @whole_op(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %variance = arith.constant dense<[4.0, 9.0]> : tensor<2xf32>
  %0 = miopen.tensor_view %variance by [#by_channel] : tensor<2xf32> to tensor<1x2x4xf32>
  %1 = miopen.tensor_map (%0) : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.sqrt %p : f32
    miopen.yield %r : f32
  }
  %2 = miopen.tensor_map (%x, %1) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.divf %p, %q : f32
    miopen.yield %r : f32
  }
  return %2 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @uniform_input
// CHECK-NEXT: miopen.tensor_map (%arg0) :
// CHECK: arith.constant 3.0{{.*}} : f32
func.func @uniform_input(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %threes = arith.constant dense<3.0> : tensor<1x2x4xf32>
  %0 = miopen.tensor_map (%x, %threes) : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %0 : tensor<1x2x4xf32>
}

// Padding makes it differ from place to place, so it stays an input.
// CHECK-LABEL: func @padded_input
// CHECK: miopen.tensor_map (%arg0, %{{.*}}) :
func.func @padded_input(%x: tensor<1x2x6xf32>) -> tensor<1x2x6xf32> {
  %threes = arith.constant dense<3.0> : tensor<1x2x4xf32>
  %0 = miopen.tensor_view %threes by [#pad] : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %1 = miopen.tensor_map (%x, %0) : (tensor<1x2x6xf32>, tensor<1x2x6xf32>) -> tensor<1x2x6xf32> {
  ^bb0(%p: f32, %q: f32):
    %r = arith.mulf %p, %q : f32
    miopen.yield %r : f32
  }
  return %1 : tensor<1x2x6xf32>
}
