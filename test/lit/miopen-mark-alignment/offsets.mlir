// RUN: miopen-opt %s -miopen-mark-alignment | FileCheck %s
// RUN: miopen-gen --conv-config "conv -n 1 -c 8 -k 16 -H 4 -W 4 -y 1 -x 1 -F 1" --arch gpu \
// RUN:   | miopen-opt -miopen-kernel-pipeline -miopen-mark-alignment -o %t
// RUN: FileCheck %s --check-prefix=GPU < %t && miopen-run --verify %t

// GPU: {aligned}

func.func @f(%buffer: memref<64xf32>) {
  %x = miopen.flatten %buffer : memref<64xf32> to memref<64xf32>
  miopen.launch "k" (%group, %item) {block_size = 4, grid_size = 1} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %fours = arith.muli %item, %c4 : index
    %twos = arith.addi %fours, %c2 : index
    // CHECK:      [%fours] {aligned} :
    %a = miopen.buffer_load %x[%fours] : memref<64xf32>[index], vector<4xf32>
    // CHECK-NEXT: [%twos] {aligned} : memref<64xf32>[index], vector<2xf32>
    %b = miopen.buffer_load %x[%twos] : memref<64xf32>[index], vector<2xf32>
    // A mark that is not true is taken away.
    // CHECK-NEXT: [%twos] : memref<64xf32>[index], vector<4xf32>
    %c = miopen.buffer_load %x[%twos] {aligned} : memref<64xf32>[index], vector<4xf32>
    // Both values start as multiples of four, but only one stays so.
    // CHECK:      [%stays] {aligned} :
    // CHECK-NEXT: [%drifts] :
    %ends:2 = scf.for %k = %c0 to %c4 step %c1 iter_args(%stays = %fours, %drifts = %fours) -> (index, index) {
      miopen.buffer_store %a, %x[%stays] : memref<64xf32>[index], vector<4xf32>
      miopen.buffer_store %a, %x[%drifts] : memref<64xf32>[index], vector<4xf32>
      %stayed = arith.addi %stays, %c4 : index
      %drifted = arith.addi %drifts, %c2 : index
      scf.yield %stayed, %drifted : index, index
    }
  }
  return
}
