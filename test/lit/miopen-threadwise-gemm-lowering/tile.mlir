// RUN: miopen-opt %s -miopen-threadwise-gemm-lowering -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

!A = memref<1x4x2xf32>
!B = memref<1x4x4xf32>
!C = memref<1x2x4xf32>

// CHECK-LABEL: func.func @tile
// Reading along k and writing along n transposes a square in registers.
// CHECK:         miopen.load %arg1[0, lane, {{.*}}, vector<4xf32>
// CHECK:         miopen.shuffle
// CHECK:         miopen.store %{{.*}}, %panel[0, {{.*}}, lane]
// The two rows of C are carried through the loop over k, and stored once.
// CHECK:         %[[ROW0:[a-z_0-9]+]], %[[ROW1:[a-z_0-9]+]] = scf.for {{.*}} -> (vector<4xf32>, vector<4xf32>)
// CHECK-COUNT-2: vector.fma
// CHECK-NEXT:    scf.yield
// CHECK:         miopen.store %[[ROW0]], %arg2[0, 0, lane]
// CHECK-NEXT:    miopen.store %[[ROW1]], %arg2[0, 1, lane]
func.func @tile(%a: !A, %b: !B, %c: !C)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=2 n=4 k=4 a_layout=gkm"} {
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    %panel = miopen.alloc "private" : !B
    miopen.threadwise_copy %b to %panel {lanes = 4, read_dim = 1, write_dim = 2} : !B to !B
    miopen.threadwise_gemm %c = %a * %panel {lanes = 4, vector = "n"} : !C = !A * !B
  }
  return
}
