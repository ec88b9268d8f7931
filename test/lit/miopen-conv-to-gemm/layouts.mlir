// RUN: miopen-opt %s -miopen-conv-to-gemm --verify-each-numerically | FileCheck %s

// The filter is stored as kcyx, but merges in the order of the channels-last input.
// CHECK: <Merge{2, 2, 3} ["gemmK"] at [1] -> ["y", "x", "c"] at [3, 4, 2]>
// CHECK: <Merge{2, 2, 3} ["gemmK"] at [1] -> ["y", "x", "ci"] at [1, 3, 6]>
// Without a group dimension, G is added.
// CHECK: <AddDim{1} ["gemmG"] at [0] -> [] at []>
// A flipped filter meets its taps in reverse.
// CHECK: <Embed{-2, 1, 4} ["x", "wo"]
//
// CHECK-LABEL: func.func @mixed
// CHECK:       miopen.gemm {{.*}} : memref<1x4x24xf32> = memref<1x12x4xf32> * memref<1x12x24xf32>
func.func @mixed(%filter: memref<1x4x3x2x2xf32>, %input: memref<2x4x5x1x3xf32>, %output: memref<2x3x4x1x4xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "hi", "wi", "gi", "ci"],
    output_layout = ["no", "ho", "wo", "go", "ko"]
  } : memref<1x4x3x2x2xf32>, memref<2x4x5x1x3xf32>, memref<2x3x4x1x4xf32>
  return
}

// CHECK-LABEL: func.func @no_groups
// CHECK:       miopen.gemm {{.*}} : memref<1x4x6xi32> = memref<1x9x4xi8> * memref<1x9x6xi8>
func.func @no_groups(%filter: memref<4x3x3xi8>, %input: memref<2x3x7xi8>, %output: memref<2x4x3xi32>) {
  miopen.conv1d(%filter, %input, %output) {
    filter_layout = ["k", "c", "x"], input_layout = ["ni", "ci", "wi"],
    output_layout = ["no", "ko", "wo"],
    dilations = [2], flip
  } : memref<4x3x3xi8>, memref<2x3x7xi8>, memref<2x4x3xi32>
  return
}

// CHECK-LABEL: func.func @three_axes
// CHECK:       miopen.gemm {{.*}} : memref<1x4x24xf16> = memref<1x18x4xf16> * memref<1x18x24xf16>
func.func @three_axes(%filter: memref<1x4x3x2x1x3xf16>, %input: memref<1x1x3x3x4x5xf16>, %output: memref<1x1x4x2x4x3xf16>) {
  miopen.conv3d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "z", "y", "x"], input_layout = ["ni", "gi", "ci", "di", "hi", "wi"],
    output_layout = ["no", "go", "ko", "do", "ho", "wo"]
  } : memref<1x4x3x2x1x3xf16>, memref<1x1x3x3x4x5xf16>, memref<1x1x4x2x4x3xf16>
  return
}

#repeated = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d1, d2)> by [<AddDim{2} ["copy"] at [0] -> [] at []>,
  <PassThrough ["row", "column"] at [1, 2] -> ["row", "column"] at [0, 1]>] bounds = [2, 3, 7] -> [3, 7]>

// An operand may be a view, whatever its dimensions are called.
// CHECK-LABEL: func.func @view_as_input
// CHECK:       miopen.gemm {{.*}} : memref<1x4x10xf32> = memref<1x9x4xf32> * memref<1x9x10xf32>
func.func @view_as_input(%filter: memref<4x3x3xf32>, %one: memref<3x7xf32>, %output: memref<2x4x5xf32>) {
  %input = miopen.transform %one by [#repeated] : memref<3x7xf32> to memref<2x3x7xf32>
  miopen.conv1d(%filter, %input, %output) {
    filter_layout = ["k", "c", "x"], input_layout = ["ni", "ci", "wi"],
    output_layout = ["no", "ko", "wo"]
  } : memref<4x3x3xf32>, memref<2x3x7xf32>, memref<2x4x5xf32>
  return
}
