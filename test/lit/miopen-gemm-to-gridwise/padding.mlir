// M = 7, N = 9 and K = 5 grow to whole blocks of 4, 8 and 2. Nothing is copied.
// RUN: miopen-opt %s -miopen-gemm-to-gridwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK: #[[$A:.*]] = {{.*}}<Pad{0, 1} ["gemmKPad"] {{.*}}<Pad{0, 1} ["gemmMPad"]
// CHECK: #[[$B:.*]] = {{.*}}<Pad{0, 1} ["gemmKPad"] {{.*}}<Pad{0, 7} ["gemmNPad"]
// CHECK: #[[$C:.*]] = {{.*}}<Pad{0, 1} ["gemmMPad"] {{.*}}<Pad{0, 7} ["gemmNPad"]
//
// CHECK-LABEL: func.func @padded
// CHECK-SAME:  block_size = 1 : i32{{.*}} grid_size = 8 : i32
// CHECK-NEXT:  %0 = miopen.transform %arg0 by [#[[$A]]] : memref<2x5x7xf32> to memref<2x6x8xf32>
// CHECK-NEXT:  %1 = miopen.transform %arg1 by [#[[$B]]] : memref<2x5x9xf32> to memref<2x6x16xf32>
// CHECK-NEXT:  %2 = miopen.transform %arg2 by [#[[$C]]] : memref<2x7x9xf32> to memref<2x8x16xf32>
// CHECK-NEXT:  miopen.gridwise_gemm %2 = %0 * %1
// CHECK-NEXT:  return
func.func @padded(%a: memref<2x5x7xf32>, %b: memref<2x5x9xf32>, %c: memref<2x7x9xf32>) {
  miopen.gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>}
    : memref<2x7x9xf32> = memref<2x5x7xf32> * memref<2x5x9xf32>
  return
}
