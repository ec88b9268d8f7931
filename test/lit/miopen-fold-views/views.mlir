// RUN: miopen-opt %s -verify-diagnostics -verify-each-numerically -miopen-fold-views | FileCheck %s

#swap = #miopen.transform_map<affine_map<(d0, d1) -> (d1, d0)> by [<PassThrough ["a", "b"] at [0, 1] -> ["b", "a"] at [1, 0]>] bounds = [4, 2] -> [2, 4]>
#swap_back = #miopen.transform_map<affine_map<(d0, d1) -> (d1, d0)> by [<PassThrough ["a", "b"] at [0, 1] -> ["b", "a"] at [1, 0]>] bounds = [2, 4] -> [4, 2]>
#pad = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d1, d2 - 1)> by [<Pad{0, 0, 0, 0, 1, 1} ["n", "c", "w"] at [0, 1, 2] -> ["n", "c", "w"] at [0, 1, 2]>] bounds = [1, 2, 6] -> [1, 2, 4]>
#pad_again = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d1, d2)> by [<Pad{0, 0, 0, 0, 0, 2} ["n", "c", "w"] at [0, 1, 2] -> ["n", "c", "w"] at [0, 1, 2]>] bounds = [1, 2, 8] -> [1, 2, 6]>
#pad_last = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d1 - 2, d2)> by [<Pad{0, 0, 2, 1, 0, 0} ["n", "w", "c"] at [0, 1, 2] -> ["n", "w", "c"] at [0, 1, 2]>] bounds = [1, 7, 2] -> [1, 4, 2]>
#channels_first = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d0, d2, d1)> by [<PassThrough ["n", "c", "w"] at [0, 1, 2] -> ["n", "c", "w"] at [0, 2, 1]>] bounds = [1, 2, 7] -> [1, 7, 2]>

// CHECK-LABEL: func @transposes_cancel
// CHECK-NEXT: return %arg0
func.func @transposes_cancel(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = miopen.tensor_view %x by [#swap] : tensor<2x4xf32> to tensor<4x2xf32>
  %1 = miopen.tensor_view %0 by [#swap_back] : tensor<4x2xf32> to tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: func @pads_join
// CHECK-NEXT: miopen.tensor_view %arg0 by [#{{.*}}, #{{.*}}] : tensor<1x2x4xf32> to tensor<1x2x8xf32>
// CHECK-NEXT: return
func.func @pads_join(%x: tensor<1x2x4xf32>) -> tensor<1x2x8xf32> {
  %0 = miopen.tensor_view %x by [#pad] : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %1 = miopen.tensor_view %0 by [#pad_again] : tensor<1x2x6xf32> to tensor<1x2x8xf32>
  return %1 : tensor<1x2x8xf32>
}

// CHECK-LABEL: func @other_fills_stay_apart
// CHECK-NEXT: %0 = miopen.tensor_view %arg0
// CHECK-NEXT: miopen.tensor_view %0 {{.*}} {fill = 5.0
func.func @other_fills_stay_apart(%x: tensor<1x2x4xf32>) -> tensor<1x2x8xf32> {
  %0 = miopen.tensor_view %x by [#pad] : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %1 = miopen.tensor_view %0 by [#pad_again] {fill = 5.0 : f32} : tensor<1x2x6xf32> to tensor<1x2x8xf32>
  return %1 : tensor<1x2x8xf32>
}

// CHECK-LABEL: func @zeros_become_padding
// CHECK-NEXT: miopen.tensor_conv %arg0, %arg1 {{.*}}padding = [1 : i32, 1 : i32]
func.func @zeros_become_padding(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>) -> tensor<1x2x6xf32> {
  %0 = miopen.tensor_view %x by [#pad] : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %1 = miopen.tensor_conv %0, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x6xf32>, tensor<2x2x1xf32>) -> tensor<1x2x6xf32>
  return %1 : tensor<1x2x6xf32>
}

// CHECK-LABEL: func @also_with_channels_last
// CHECK-NEXT: %0 = miopen.tensor_view %arg0 {{.*}} : tensor<1x4x2xf32> to tensor<1x2x4xf32>
// CHECK-NEXT: miopen.tensor_conv %0, %arg1 {{.*}}padding = [2 : i32, 1 : i32]
func.func @also_with_channels_last(%x: tensor<1x4x2xf32>, %w: tensor<2x2x3xf32>) -> tensor<1x2x5xf32> {
  %0 = miopen.tensor_view %x by [#pad_last] : tensor<1x4x2xf32> to tensor<1x7x2xf32>
  %1 = miopen.tensor_view %0 by [#channels_first] : tensor<1x7x2xf32> to tensor<1x2x7xf32>
  %2 = miopen.tensor_conv %1, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x7xf32>, tensor<2x2x3xf32>) -> tensor<1x2x5xf32>
  return %2 : tensor<1x2x5xf32>
}

// CHECK-LABEL: func @ones_do_not
// CHECK-NEXT: %0 = miopen.tensor_view %arg0
// CHECK-NEXT: miopen.tensor_conv %0, %arg1 {{.*}}padding = [0, 0]
func.func @ones_do_not(%x: tensor<1x2x4xf32>, %w: tensor<2x2x1xf32>) -> tensor<1x2x6xf32> {
  %0 = miopen.tensor_view %x by [#pad] {fill = 1.0 : f32} : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %1 = miopen.tensor_conv %0, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x2x6xf32>, tensor<2x2x1xf32>) -> tensor<1x2x6xf32>
  return %1 : tensor<1x2x6xf32>
}
