// A block of 4 by 8 is covered by register tiles of 2 rows and one vector of 4.
// RUN: miopen-opt %s -miopen-blockwise-gemm-to-threadwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

!A = memref<1x2x4xf32>
!B = memref<1x2x8xf32>
!C = memref<1x4x8xf32>

// CHECK-LABEL: func.func @tiles
// CHECK-NOT:   miopen.blockwise
// CHECK:       miopen.threadwise_copy {{.*}} {lanes = 4 : i32, read_dim = 2 : i32,{{.*}} write_dim = 2 : i32}
// CHECK:       miopen.threadwise_gemm {{.*}}lanes = 4 : i32,{{.*}} vector = "n"} : memref<1x2x4xf32> = memref<1x2x2xf32> * memref<1x2x4xf32>
// CHECK-NOT:   miopen.blockwise
func.func @tiles(%a: !A, %b: !B, %c: !C)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=4 n=8 k=2 a_layout=gkm"} {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1,
      params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>} {
    %panel = miopen.alloc "local" : !B
    miopen.blockwise_copy %b to %panel : !B to !B
    miopen.blockwise_gemm %c = %a * %panel : !C = !A * !B
  }
  return
}
