// RUN: miopen-opt %s -miopen-affine-transform | FileCheck %s

#pad = #miopen.transform_map<affine_map<(d0) -> (d0 - 1)>
  by [<Pad{1, 1} ["hpad"] at [0] -> ["h"] at [0]>] bounds = [7] -> [5]>
#embed = #miopen.transform_map<affine_map<(d0, d1) -> (d0 + d1 * 2)>
  by [<Embed{1, 2} ["y", "ho"] at [0, 1] -> ["hpad"] at [0]>] bounds = [3, 3] -> [7]>
#merge = #miopen.transform_map<affine_map<(d0) -> (d0 floordiv 3, d0 mod 3)>
  by [<Merge{3, 3} ["k"] at [0] -> ["y", "ho"] at [0, 1]>] bounds = [9] -> [3, 3]>
#inner = #miopen.transform_map<affine_map<(d0) -> (d0 + 1)>
  by [<Slice{1, 6} ["inner"] at [0] -> ["hpad"] at [0]>] bounds = [5] -> [7]>

// CHECK: #[[$PADDED:map[0-9]*]] = affine_map<(d0) -> (d0 - 1)>
// CHECK: #[[$PATCHES:map[0-9]*]] = affine_map<(d0, d1) -> (d0 + d1 * 2 - 1)>
// CHECK: #[[$MERGED:map[0-9]*]] = affine_map<(d0) -> (d0 floordiv 3 + (d0 mod 3) * 2 - 1)>
// CHECK: #[[$SAME:map[0-9]*]] = affine_map<(d0) -> (d0)>
//
// Each map goes all the way to the buffer. Unused views stay, and a slice that avoids the padding needs no check.
// CHECK-LABEL: func.func @chain
// CHECK-NEXT:  {bound_check = [1 : i32], checked = ["h"], map = [#[[$PADDED]]]}
// CHECK-NEXT:  {bound_check = [1 : i32], checked = ["h"], map = [#[[$PATCHES]]]}
// CHECK-NEXT:  {bound_check = [1 : i32], checked = ["h"], map = [#[[$MERGED]]]}
// CHECK-NEXT:  {bound_check = [0 : i32], checked = [], map = [#[[$SAME]]]}
func.func @chain(%x: memref<5xf32>) {
  %0 = miopen.transform %x by [#pad] : memref<5xf32> to memref<7xf32>
  %1 = miopen.transform %0 by [#embed] : memref<7xf32> to memref<3x3xf32>
  %2 = miopen.transform %1 by [#merge] : memref<3x3xf32> to memref<9xf32>
  %3 = miopen.transform %0 by [#inner] : memref<7xf32> to memref<5xf32>
  return
}
