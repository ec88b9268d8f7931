// Two by two blocks of C, each summed over three slabs of K by a work-group of one item.
// RUN: miopen-opt %s -miopen-gridwise-gemm-to-blockwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK-LABEL: func.func @blocks
// CHECK:       miopen.launch "gemm_0" (%group, %item) {block_size = 1 : i32, grid_size = 4 : i32
// CHECK:       miopen.window %arg2[{{.*}}] : memref<1x8x16xf32> to memref<1x4x8xf32>
// CHECK:       scf.for
// CHECK-DAG:   miopen.blockwise_copy {{.*}} : memref<1x2x4xf32> to memref<1x2x4xf32>
// CHECK-DAG:   miopen.blockwise_copy {{.*}} : memref<1x2x8xf32> to memref<1x2x8xf32>
// CHECK:       miopen.blockwise_gemm {{.*}} : memref<1x4x8xf32> = memref<1x2x4xf32> * memref<1x2x8xf32>
// CHECK-NOT:   miopen.barrier
// CHECK-NOT:   miopen.gridwise_gemm
func.func @blocks(%a: memref<1x6x8xf32>, %b: memref<1x6x16xf32>, %c: memref<1x8x16xf32>)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=8 n=16 k=6 a_layout=gkm"} {
  miopen.gridwise_gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>}
    : memref<1x8x16xf32> = memref<1x6x8xf32> * memref<1x6x16xf32>
  return
}
