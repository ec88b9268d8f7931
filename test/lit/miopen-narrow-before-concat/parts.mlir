// RUN: miopen-opt %s -verify-each-numerically -miopen-narrow-before-concat | FileCheck %s

!Part = tensor<2x3xf32>
!Whole = tensor<2x6xf32>

// CHECK-LABEL: func @each_part_is_narrowed
// CHECK: [[A:%.*]] = miopen.tensor_map (%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf16>
// CHECK: [[B:%.*]] = miopen.tensor_map (%arg1) : (tensor<2x3xf32>) -> tensor<2x3xf16>
// CHECK: [[Y:%.*]] = miopen.tensor_concat ([[A]], [[B]])
// CHECK-NEXT: return [[Y]]
func.func @each_part_is_narrowed(%a: !Part, %b: !Part) -> tensor<2x6xf16> {
  %0 = miopen.tensor_concat (%a, %b) {axis = 1} : (!Part, !Part) -> !Whole
  %1 = miopen.tensor_map (%0) : (!Whole) -> tensor<2x6xf16> {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    miopen.yield %r : f16
  }
  return %1 : tensor<2x6xf16>
}

// CHECK-LABEL: func @the_wide_tensor_is_needed_too
// CHECK-NEXT: miopen.tensor_concat (%arg0, %arg1)
func.func @the_wide_tensor_is_needed_too(%a: !Part, %b: !Part) -> (!Whole, tensor<2x6xf16>) {
  %0 = miopen.tensor_concat (%a, %b) {axis = 1} : (!Part, !Part) -> !Whole
  %1 = miopen.tensor_map (%0) : (!Whole) -> tensor<2x6xf16> {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    miopen.yield %r : f16
  }
  return %0, %1 : !Whole, tensor<2x6xf16>
}

// CHECK-LABEL: func @nothing_is_narrowed
// CHECK-NEXT: miopen.tensor_concat (%arg0, %arg1)
func.func @nothing_is_narrowed(%a: !Part, %b: !Part) -> !Whole {
  %0 = miopen.tensor_concat (%a, %b) {axis = 1} : (!Part, !Part) -> !Whole
  %1 = miopen.tensor_map (%0) : (!Whole) -> !Whole {
  ^bb0(%x: f32):
    %r = arith.negf %x : f32
    miopen.yield %r : f32
  }
  return %1 : !Whole
}
