// RUN: miopen-opt %s -miopen-gridwise-gemm-to-blockwise -verify-each-numerically | FileCheck %s

// The two dimensions run on into each other, so there is one loop. The tail has its own code.
// CHECK-LABEL: func @in_place
// CHECK: scf.for %vector = %c0 to %c4
// CHECK: miopen.load {{.*}} vector<8xf32>
// CHECK: arith.mulf
// CHECK: miopen.store
// CHECK: }
// CHECK: miopen.load {{.*}} vector<8xf32>
// CHECK: miopen.store
func.func @in_place(%x: memref<3x13xf32>) {
  miopen.map (%x) to %x {params = #miopen.params<map, lanes = 8>} : (memref<3x13xf32>) to memref<3x13xf32> {
  ^bb0(%value: f32):
    %square = arith.mulf %value, %value : f32
    miopen.yield %square : f32
  }
  return
}

// The lanes share a row. Its 4096 vectors go to four totals, in runs of 256 that each start from zero.
// CHECK-LABEL: func @long_sum_on_a_cpu
// CHECK: scf.for %part = %c0 to %c4
// CHECK-NEXT: scf.for %term = %c0 to %c256 {{.*}} = %zero
// CHECK: miopen.shuffle {{.*}} vector<4xf32>
// CHECK: miopen.store
func.func @long_sum_on_a_cpu(%x: memref<1x32768xf32>, %sums: memref<1xf32>) {
  miopen.reduction "sum" (%x) to %sums {params = #miopen.params<map, lanes = 8>} : (memref<1x32768xf32>) to memref<1xf32> {
  ^bb0(%term: f32):
    miopen.yield %term : f32
  }
  return
}

// Items share a row, and meet in local memory.
// CHECK-LABEL: func @maxima_on_a_gpu
// CHECK: miopen.alloc "local"
// CHECK: miopen.barrier
func.func @maxima_on_a_gpu(%x: memref<3x100xf32>, %maxima: memref<3xf32>) {
  miopen.reduction "max" (%x) to %maxima {params = #miopen.params<map, lanes = 4, block_size = 64>} : (memref<3x100xf32>) to memref<3xf32> {
  ^bb0(%term: f32):
    miopen.yield %term : f32
  }
  return
}
