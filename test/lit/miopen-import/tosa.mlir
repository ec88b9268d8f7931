// RUN: miopen-opt %s -miopen-import -verify-each-numerically | FileCheck %s

// The two spellings give the same IR. `pad` is top, bottom, left and right.
// CHECK-LABEL: func @with_a_dictionary
// CHECK: miopen.tensor_conv %{{.*}}, %{{.*}} [[GEOMETRY:.*padding = .1 : i32, 0 : i32, 0 : i32, 2 : i32., strides = .1 : i32, 2 : i32.*]]
// CHECK: miopen.tensor_map
// CHECK: arith.addf
func.func @with_a_dictionary(%x: tensor<1x4x5x2xf32>, %w: tensor<3x2x3x2xf32>, %bias: tensor<3xf32>) -> tensor<1x4x3x3xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %bias, %zero, %zero
      {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 0, 0, 2>, stride = array<i64: 1, 2>}
      : (tensor<1x4x5x2xf32>, tensor<3x2x3x2xf32>, tensor<3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x3x3xf32>
  return %y : tensor<1x4x3x3xf32>
}

// CHECK-LABEL: func @with_keywords
// CHECK: miopen.tensor_conv %{{.*}}, %{{.*}} [[GEOMETRY]]
// CHECK: miopen.tensor_map
// CHECK: arith.addf
func.func @with_keywords(%x: tensor<1x4x5x2xf32>, %w: tensor<3x2x3x2xf32>, %bias: tensor<3xf32>) -> tensor<1x4x3x3xf32> {
  %zero = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %bias, %zero, %zero pad([1, 0, 0, 2]) stride([1, 2]) dilation([1, 1]) acc_type(f32)
      : (tensor<1x4x5x2xf32>, tensor<3x2x3x2xf32>, tensor<3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x3x3xf32>
  return %y : tensor<1x4x3x3xf32>
}

// Ops that only move elements become views.
// CHECK-LABEL: func @shapes
// CHECK-NEXT: %[[TURNED:.*]] = miopen.tensor_view %arg0 {{.*}} to tensor<3x2xf32>
// CHECK-NEXT: %[[FLAT:.*]] = miopen.tensor_view %[[TURNED]] {{.*}} to tensor<6xf32>
// CHECK-NEXT: return %[[FLAT]]
func.func @shapes(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %turned = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %shape = tosa.const_shape {values = dense<-1> : tensor<1xindex>} : () -> !tosa.shape<1>
  %flat = tosa.reshape %turned, %shape : (tensor<3x2xf32>, !tosa.shape<1>) -> tensor<6xf32>
  return %flat : tensor<6xf32>
}
