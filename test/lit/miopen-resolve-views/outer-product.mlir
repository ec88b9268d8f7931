// Each work-group scales one row of 3 halves, with a vector of 4.
// RUN: miopen-opt %s -miopen-resolve-views -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

!A = memref<1x1x2xf16>
!B = memref<1x1x3xf16>
!C = memref<1x2x3xf16>

// CHECK-LABEL: func.func @outer
// CHECK-DAG:   %[[A:.*]] = miopen.flatten %arg0 : memref<1x1x2xf16> to memref<2xf16>
// CHECK-DAG:   %[[B:.*]] = miopen.flatten %arg1 : memref<1x1x3xf16> to memref<3xf16>
// CHECK-DAG:   %[[C:.*]] = miopen.flatten %arg2 : memref<1x2x3xf16> to memref<6xf16>
// CHECK:       miopen.launch {{.*}} index_bits = 32
// The group's range shows that A needs no check, while the fourth lane of B and C is masked.
// CHECK:       miopen.buffer_load %[[A]][%group] : memref<2xf16>[index], f16
// CHECK:       miopen.buffer_load %[[B]][%{{.*}}] mask %[[MASK:[a-z_0-9]+]] :
// CHECK:       miopen.convert {{.*}} : vector<4xf16> to vector<4xf32>
// CHECK:       miopen.convert {{.*}} : vector<4xf32> to vector<4xf16>
// CHECK:       miopen.buffer_store %{{.*}}, %[[C]][%{{.*}}] mask %[[MASK]] :
func.func @outer(%a: !A, %b: !B, %c: !C)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=2 n=3 k=1 dtype=f16 a_layout=gkm"} {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 2} {
    %scale = miopen.load %a[0, 0, %group] : !A, f32
    %scales = vector.broadcast %scale : f32 to vector<4xf32>
    %row = miopen.load %b[0, 0, lane] : !B, vector<4xf32>
    %scaled = arith.mulf %scales, %row : vector<4xf32>
    miopen.store %scaled, %c[0, %group, lane] : !C, vector<4xf32>
  }
  return
}
