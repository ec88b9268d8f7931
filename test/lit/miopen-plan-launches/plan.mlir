// RUN: miopen-opt %s --arch cpu -miopen-emit-pipeline -o %t && FileCheck %s < %t
// RUN: miopen-run --arch cpu --verify %s

// The passes may run again on their own output.
// RUN: miopen-opt %s --arch cpu --emit=plan -o %t.json
// RUN: miopen-opt %t --emit=plan | diff - %t.json

!V = memref<8xf32>
!Gaps = memref<8xf32, strided<[2]>>

// CHECK-LABEL: func.func @f
// CHECK-SAME:  roles = ["in", "in", "out", "inout", "inout"]
// CHECK:       %[[FIRST:.*]] = miopen.scratch "packed" :
// CHECK:       %[[SECOND:.*]] = miopen.scratch "packed_1" :
// CHECK:       miopen.launch "copy_0" {{.*}} kernel = "copy_0", {{.*}}prepare, {{.*}}written = [1 : i32]
// One kernel serves a launch that is prepared ahead, and others that are not.
// CHECK:       miopen.relaunch(%[[FIRST]], %[[SECOND]]) {kernel = "copy_0", prepare}
// CHECK-NEXT:  miopen.relaunch(%[[SECOND]], %arg2) {kernel = "copy_0"}
// CHECK-NEXT:  miopen.launch "copy_3" {{.*}} kernel = "copy_3", params = {{.*}}>, scalar_index_bits = 64 : i32, written = [0 : i32]
// CHECK:       miopen.relaunch(%arg1, %arg4) {kernel = "copy_0"}
func.func @f(%w: !V {miopen.constant}, %x: !V, %y: !V, %gaps: !Gaps, %old: !V) {
  %first = miopen.scratch "packed" : !V
  %second = miopen.scratch "packed" : !V
  miopen.copy %w to %first : !V to !V
  miopen.copy %first to %second : !V to !V
  miopen.copy %second to %y : !V to !V
  miopen.copy %old to %gaps : !V to !Gaps
  miopen.copy %x to %old : !V to !V
  return
}
