// RUN: miopen-opt %s -verify-each-numerically -miopen-fold-views | FileCheck %s

#first = #miopen.transform_map<affine_map<(d0, d1) -> (d0, d1)> by [<PassThrough ["n"] at [0] -> ["n"] at [0]>, <Slice{0, 2} ["c"] at [1] -> ["c"] at [1]>] bounds = [3, 2] -> [3, 6]>
#second = #miopen.transform_map<affine_map<(d0, d1) -> (d0, d1 + 2)> by [<PassThrough ["n"] at [0] -> ["n"] at [0]>, <Slice{2, 4} ["c"] at [1] -> ["c"] at [1]>] bounds = [3, 2] -> [3, 6]>
#third = #miopen.transform_map<affine_map<(d0, d1) -> (d0, d1 + 4)> by [<PassThrough ["n"] at [0] -> ["n"] at [0]>, <Slice{4, 6} ["c"] at [1] -> ["c"] at [1]>] bounds = [3, 2] -> [3, 6]>
!Whole = tensor<3x6xf32>
!Part = tensor<3x2xf32>

// CHECK-LABEL: func @split_and_joined
// CHECK-NEXT: miopen.tensor_concat (%arg0, %arg1
func.func @split_and_joined(%x: !Whole, %more: !Part) -> tensor<3x8xf32> {
  %0 = miopen.tensor_view %x by [#first] : !Whole to !Part
  %1 = miopen.tensor_view %x by [#second] : !Whole to !Part
  %2 = miopen.tensor_view %x by [#third] : !Whole to !Part
  %3 = miopen.tensor_concat (%0, %1, %2, %more) {axis = 1} : (!Part, !Part, !Part, !Part) -> tensor<3x8xf32>
  return %3 : tensor<3x8xf32>
}

// CHECK-LABEL: func @nothing_else_to_join
// CHECK-NEXT: %0 = miopen.tensor_view %arg0 {{.*}} to tensor<3x4xf32>
// CHECK-NEXT: return %0
func.func @nothing_else_to_join(%x: !Whole) -> tensor<3x4xf32> {
  %0 = miopen.tensor_view %x by [#second] : !Whole to !Part
  %1 = miopen.tensor_view %x by [#third] : !Whole to !Part
  %2 = miopen.tensor_concat (%0, %1) {axis = 1} : (!Part, !Part) -> tensor<3x4xf32>
  return %2 : tensor<3x4xf32>
}

// These are swapped, come from two tensors, or are joined along another axis than they were cut.
// CHECK-LABEL: func @stay_apart
// CHECK: miopen.tensor_concat {{.*}} (tensor<3x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>) ->
// CHECK: miopen.tensor_concat {{.*}} (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<6x2xf32>
func.func @stay_apart(%x: !Whole, %y: !Whole) -> (!Whole, tensor<6x2xf32>) {
  %0 = miopen.tensor_view %x by [#first] : !Whole to !Part
  %1 = miopen.tensor_view %x by [#second] : !Whole to !Part
  %2 = miopen.tensor_view %y by [#second] : !Whole to !Part
  %3 = miopen.tensor_concat (%1, %0, %2) {axis = 1} : (!Part, !Part, !Part) -> !Whole
  %4 = miopen.tensor_concat (%0, %1) {axis = 0} : (!Part, !Part) -> tensor<6x2xf32>
  return %3, %4 : !Whole, tensor<6x2xf32>
}
