// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-affine-transform

#pad = #miopen.transform_map<affine_map<(d0) -> (d0 - 1)>
  by [<Pad{1, 1} ["hpad"] at [0] -> ["h"] at [0]>] bounds = [7] -> [5]>
func.func @dynamic(%x: memref<?xf32>) {
  // expected-error @+1 {{the transform's lower sizes are [5], but its operand's are}}
  %0 = miopen.transform %x by [#pad] : memref<?xf32> to memref<7xf32>
  return
}
