// RUN: miopen-opt %s -verify-each-numerically -miopen-fuse-elementwise | FileCheck %s

!Bytes = tensor<1x4x4xi8>
!Sums = tensor<1x4x4xi32>

// The first product is stored as bytes, and not as the sums that one merged formula would read.
// CHECK-LABEL: func @two_products_are_added
// CHECK: [[BYTES:%.*]] = miopen.tensor_map (%0) {epilogue} : (tensor<1x4x4xi32>) -> tensor<1x4x4xi8>
// CHECK: [[SECOND:%.*]] = miopen.tensor_matmul
// CHECK: miopen.tensor_map ([[SECOND]], [[BYTES]]) {epilogue}
func.func @two_products_are_added(%a: !Bytes, %b: !Bytes) -> !Sums {
  %0 = miopen.tensor_matmul %a, %b : (!Bytes, !Bytes) -> !Sums
  %1 = miopen.tensor_map (%0) : (!Sums) -> !Bytes {
  ^bb0(%x: i32):
    %r = arith.trunci %x : i32 to i8
    miopen.yield %r : i8
  }
  %2 = miopen.tensor_map (%1) : (!Bytes) -> !Sums {
  ^bb0(%x: i8):
    %r = arith.extsi %x : i8 to i32
    miopen.yield %r : i32
  }
  %3 = miopen.tensor_matmul %b, %a : (!Bytes, !Bytes) -> !Sums
  %4 = miopen.tensor_map (%2, %3) : (!Sums, !Sums) -> !Sums {
  ^bb0(%x: i32, %y: i32):
    %r = arith.addi %x, %y : i32
    miopen.yield %r : i32
  }
  return %4 : !Sums
}

// The map that widens goes into the reduction, and not into the epilogue.
// CHECK-LABEL: func @a_reduction_reads_bytes
// CHECK: [[BYTES:%.*]] = miopen.tensor_map (%0) {epilogue} : (tensor<1x4x4xi32>) -> tensor<1x4x4xi8>
// CHECK: miopen.tensor_reduce "sum" ([[BYTES]])
func.func @a_reduction_reads_bytes(%a: !Bytes, %b: !Bytes) -> tensor<1x4xi32> {
  %0 = miopen.tensor_matmul %a, %b : (!Bytes, !Bytes) -> !Sums
  %1 = miopen.tensor_map (%0) : (!Sums) -> !Bytes {
  ^bb0(%x: i32):
    %r = arith.trunci %x : i32 to i8
    miopen.yield %r : i8
  }
  %2 = miopen.tensor_map (%1) : (!Bytes) -> !Sums {
  ^bb0(%x: i8):
    %r = arith.extsi %x : i8 to i32
    miopen.yield %r : i32
  }
  %3 = miopen.tensor_reduce "sum" (%2) : (!Sums) -> tensor<1x4xi32> {
  ^bb0(%x: i32):
    miopen.yield %x : i32
  }
  return %3 : tensor<1x4xi32>
}
