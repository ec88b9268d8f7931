// Names that users gave to buffers and dimensions reach variables and comments, and stay text there.
// RUN: miopen-opt %s --arch cpu --emit=opencl | FileCheck %s
// RUN: miopen-run --arch cpu --verify %s

// CHECK: // Store x */ _ y__/_ to at.
// CHECK: {{const float[0-9]* x_y_value = }}
#padded = #miopen.transform_map<affine_map<(d0) -> (d0 - 1)> by [<Pad{1, 1} ["wide"] at [0] -> ["1; int"] at [0]>] bounds = [8] -> [6]>
func.func @f(%x: memref<6xf32>, %y: memref<8xf32>) attributes {buffers = ["x */ \0A y??/\\", "at"]} {
  %wide = miopen.transform %x by [#padded] : memref<6xf32> to memref<8xf32>
  miopen.copy %wide to %y : memref<8xf32> to memref<8xf32>
  return
}
