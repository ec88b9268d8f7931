// A plain '?' gets a symbol, and the output's sizes follow from the input's.
// RUN: miopen-opt %s -miopen-conv-to-gemm -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t --arch cpu --sizes n=3,h=1,w=19

// CHECK: <Merge{"n[4]", "(h[32]+1)//2", "w[32]"} ["gemmN"] at [2] -> ["ni", "ho", "wo"]
// CHECK-LABEL: func.func @strided
// CHECK-SAME:  memref<?x1x2x?x?xf32, #miopen.sizes<"n[4]", "h[32]", "w[32]">>
// CHECK:       miopen.gemm {{.*}} : memref<1x4x?xf32, #miopen.sizes<"((h[32]+1)//2)*n[4]*w[32]">> =
func.func @strided(%filter: memref<1x4x2x3x3xf32>, %input: memref<?x1x2x?x?xf32>, %output: memref<?x1x4x?x?xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"], dilations = [1, 1], strides = [2, 1], padding = [1, 1, 1, 1]
  } : memref<1x4x2x3x3xf32>, memref<?x1x2x?x?xf32>, memref<?x1x4x?x?xf32>
  return
}
