// RUN: miopen-opt %s -miopen-resolve-views | FileCheck %s

// The remainder grows by 4 mod 3 on each trip, and the offset follows it.
// CHECK-LABEL: func.func @by_differences
// CHECK:       scf.for {{.*}} iter_args(%digit = %{{.*}}, %walked = %{{.*}})
// CHECK-NOT:   arith.{{divsi|remsi}}
// CHECK:       miopen.buffer_load %{{.*}}[%walked]
// CHECK-NOT:   arith.{{divsi|remsi}}
// CHECK:       %wraps = miopen.in_range
// CHECK:       scf.yield
func.func @by_differences(%x: memref<16x5xf32>, %y: memref<8x4xf32>) {
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    scf.for %i = %c0 to %c8 step %c1 {
      %v = miopen.load %x[(%i * 4 + %item) floordiv 3, (%i * 4 + %item) mod 3] : memref<16x5xf32>, f32
      miopen.store %v, %y[%i, %item] : memref<8x4xf32>, f32
    } {by_differences}
  }
  return
}
