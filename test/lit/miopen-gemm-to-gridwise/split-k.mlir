// RUN: miopen-opt %s -miopen-gemm-to-gridwise --verify-each-numerically | FileCheck %s

// CHECK-LABEL: func.func @whole_blocks
// CHECK-NEXT:  miopen.gridwise_gemm %arg2 = %arg0 * %arg1
func.func @whole_blocks(%a: memref<1x12x4xf32>, %b: memref<1x12x8xf32>, %c: memref<1x4x8xf32>) {
  miopen.gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>}
    : memref<1x4x8xf32> = memref<1x12x4xf32> * memref<1x12x8xf32>
  return
}

// The three parts of K become G, and a reduction adds their sums.
// CHECK-LABEL: func.func @split
// CHECK:       miopen.scratch "partial" : memref<3x1x4x8xf32>
// CHECK:       miopen.gridwise_gemm {{.*}} : memref<3x4x8xf32> = memref<3x4x4xf16> * memref<3x4x8xf16>
// CHECK:       miopen.reduce %{{.*}} to %arg2 {{.*}} : memref<3x1x4x8xf32> to memref<1x4x8xf16>
func.func @split(%a: memref<1x11x4xf16>, %b: memref<1x11x8xf16>, %c: memref<1x4x8xf16>) {
  miopen.gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2, splitK = 3>}
    : memref<1x4x8xf16> = memref<1x11x4xf16> * memref<1x11x8xf16>
  return
}
