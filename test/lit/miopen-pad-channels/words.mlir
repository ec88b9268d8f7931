// RUN: miopen-opt %s -verify-each-numerically -miopen-pad-channels | FileCheck %s

// CHECK-LABEL: func @three_channels
// CHECK: [[PADDED:%.*]] = miopen.tensor_view %arg0 {{.*}} to tensor<1x4x6xi8>
// CHECK: [[X:%.*]] = miopen.tensor_map ([[PADDED]]) {order = [0 : i32, 2 : i32, 1 : i32]}
// CHECK: [[W:%.*]] = miopen.tensor_view %arg1 {{.*}} to tensor<16x4x3xi8>
// CHECK: miopen.tensor_conv [[X]], [[W]]
func.func @three_channels(%x: tensor<1x3x6xi8>, %w: tensor<16x3x3xi8>) -> tensor<1x16x6xi32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [1, 1], strides = [1]}
      : (tensor<1x3x6xi8>, tensor<16x3x3xi8>) -> tensor<1x16x6xi32>
  return %0 : tensor<1x16x6xi32>
}

// CHECK-LABEL: func @one_channel
// CHECK-NEXT: miopen.tensor_conv %arg0, %arg1
func.func @one_channel(%x: tensor<1x1x6xi8>, %w: tensor<16x1x3xi8>) -> tensor<1x16x4xi32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x1x6xi8>, tensor<16x1x3xi8>) -> tensor<1x16x4xi32>
  return %0 : tensor<1x16x4xi32>
}

// CHECK-LABEL: func @floats
// CHECK-NEXT: miopen.tensor_conv %arg0, %arg1
func.func @floats(%x: tensor<1x3x6xf32>, %w: tensor<16x3x3xf32>) -> tensor<1x16x4xf32> {
  %0 = miopen.tensor_conv %x, %w {dilations = [1], groups = 1, padding = [0, 0], strides = [1]}
      : (tensor<1x3x6xf32>, tensor<16x3x3xf32>) -> tensor<1x16x4xf32>
  return %0 : tensor<1x16x4xf32>
}
