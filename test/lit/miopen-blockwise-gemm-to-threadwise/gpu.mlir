// Each of four items copies one vector of B, and then owns two rows and four columns of C.
// RUN: miopen-opt %s -miopen-blockwise-gemm-to-threadwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

!A = memref<1x2x4xf32>
!B = memref<1x2x8xf32>
!C = memref<1x4x8xf32>

// CHECK-LABEL: func.func @shared_out
// CHECK-NOT:   miopen.blockwise
// CHECK:       miopen.threadwise_copy {{.*}}lanes = 4 : i32,{{.*}} : memref<1x1x4xf32> to memref<1x1x4xf32>
// CHECK-NEXT:  miopen.barrier
// CHECK:       scf.for %k
// CHECK:       miopen.threadwise_copy %a_strip to %a_values {lanes = 2 : i32,
// CHECK:       miopen.threadwise_copy %b_strip to %b_values {lanes = 4 : i32,
// CHECK-NEXT:  miopen.threadwise_gemm {{.*}} : memref<1x2x4xf32> = memref<1x1x2xf32> * memref<1x1x4xf32>
// CHECK-NOT:   miopen.blockwise
func.func @shared_out(%a: !A, %b: !B, %c: !C)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=4 n=8 k=2 a_layout=gkm"} {
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1,
      params = #miopen.params<gpu, blockSize = 4, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2, mPerThread = 2, nPerThread = 4>} {
    %staged = miopen.alloc "local" : !B
    miopen.blockwise_copy %b to %staged : !B to !B
    miopen.barrier
    miopen.blockwise_gemm %c = %a * %staged : !C = !A * !B
  }
  return
}
