// RUN: miopen-opt %s -cse | FileCheck %s --check-prefix=CSE
// RUN: miopen-opt %s -canonicalize | FileCheck %s --check-prefix=CANON

#pad = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>

// Equal views are shared, and ops that write all stay.
// CSE:      %0 = miopen.transform
// CSE-NEXT: miopen.fill %0
// CSE-NEXT: miopen.fill %0
// CSE-NEXT: return
//
// Only the view that nothing uses goes.
// CANON:      %0 = miopen.transform
// CANON-NEXT: %1 = miopen.transform
// CANON-NEXT: miopen.fill %0
// CANON-NEXT: miopen.fill %1
func.func @f(%x: memref<4xf32>) {
  %a = miopen.transform %x by [#pad] : memref<4xf32> to memref<6xf32>
  %b = miopen.transform %x by [#pad] : memref<4xf32> to memref<6xf32>
  %unused = miopen.cast %x through f16 : memref<4xf32> to memref<4xf32>
  miopen.fill %a : memref<6xf32>
  miopen.fill %b : memref<6xf32>
  return
}
