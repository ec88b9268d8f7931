// The last slab is fetched first. Each trip stages a slab, and fetches another while it multiplies.
// RUN: miopen-opt %s -miopen-gridwise-gemm-to-blockwise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK-LABEL: func.func @slabs
// CHECK:       miopen.launch "gemm_0" (%group, %item) {block_size = 8 : i32, grid_size = 2 : i32
// CHECK-DAG:   %a_next = miopen.alloc "private" : memref<1x1x4xf32>
// CHECK-DAG:   %a_local = miopen.alloc "local" : memref<32xf32>
// CHECK-DAG:   %sums = miopen.alloc "private" : memref<1x2x4xf32>
// CHECK:       miopen.blockwise_copy %{{.*}} to %a_next_block
// CHECK:       miopen.blockwise_copy %zeros to %sums_block
// CHECK:       scf.for %slab
// CHECK:       miopen.blockwise_copy %a_next_block to %a_local_block
// CHECK-NEXT:  miopen.blockwise_copy %b_next_block to %b_local_block
// CHECK-NEXT:  miopen.barrier
// CHECK:       scf.if
// CHECK:       miopen.blockwise_copy %{{.*}} to %b_next_block
// CHECK:       miopen.blockwise_gemm %sums_block = %a_local_block * %b_local_block {accumulate,
// CHECK-NEXT:  miopen.barrier
// CHECK-NEXT:  } {by_differences}
// CHECK:       miopen.blockwise_copy %sums_block to %c_block
func.func @slabs(%a: memref<1x12x8xf32>, %b: memref<1x12x16xf32>, %c: memref<1x8x16xf32>)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=8 n=16 k=12 a_layout=gkm"} {
  miopen.gridwise_gemm %c = %a * %b {perf_config = "8,8,8,4,2,4"}
    : memref<1x8x16xf32> = memref<1x12x8xf32> * memref<1x12x16xf32>
  return
}
