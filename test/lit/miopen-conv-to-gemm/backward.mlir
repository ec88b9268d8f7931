// RUN: miopen-opt %s -miopen-conv-to-gemm --verify-each-numerically | FileCheck %s

// Backward weights sums over the pixels: A is the output and C the filter.
// CHECK-LABEL: func.func @weights
// CHECK:       %[[FILTER:.*]] = miopen.transform %arg0
// CHECK:       %[[OUTPUT:.*]] = miopen.transform %arg2
// CHECK-NEXT:  miopen.gemm %[[FILTER]] = %[[OUTPUT]] * %3 : memref<1x4x27xf32> = memref<1x24x4xf32> * memref<1x24x27xf32>
func.func @weights(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  miopen.conv2d_bwd_weight(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// Three taps at stride 2: one phase has two of them (K = 4 * 2) and the other one.
// CHECK-LABEL: func.func @phases
// CHECK-NOT:   miopen.fill
// CHECK:       miopen.gemm {{.*}} = memref<1x8x3xf32> * memref<1x8x8xf32>
// CHECK:       miopen.gemm {{.*}} = memref<1x4x3xf32> * memref<1x4x8xf32>
// CHECK-NEXT:  return
func.func @phases(%filter: memref<1x4x3x3xf32>, %input: memref<2x1x3x8xf32>, %output: memref<2x1x4x4xf32>) {
  miopen.conv1d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    strides = [2], padding = [1, 0]
  } : memref<1x4x3x3xf32>, memref<2x1x3x8xf32>, memref<2x1x4x4xf32>
  return
}

// CHECK-LABEL: func.func @one_phase
// CHECK-NOT:   memref<1x8x3xf32>
// CHECK:       miopen.gemm {{.*}} = memref<1x4x3xf32> * memref<1x4x8xf32>
// CHECK-NEXT:  return
func.func @one_phase(%filter: memref<1x4x3x3xf32>, %input: memref<2x1x3x8xf32>, %output: memref<2x1x4x4xf32>) {
  miopen.conv1d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    strides = [2], padding = [1, 0], gemm_id = 1
  } : memref<1x4x3x3xf32>, memref<2x1x3x8xf32>, memref<2x1x4x4xf32>
  return
}

// One tap at stride 3 leaves two pixels of every three to a fill.
// CHECK-LABEL: func.func @gaps
// CHECK:       miopen.fill %0 : memref<2x1x3x2x2xf32>
// CHECK:       miopen.gemm
// CHECK-NEXT:  return
func.func @gaps(%filter: memref<1x4x3x1xf32>, %input: memref<2x1x3x7xf32>, %output: memref<2x1x4x3xf32>) {
  miopen.conv1d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "x"], input_layout = ["ni", "gi", "ci", "wi"],
    output_layout = ["no", "go", "ko", "wo"],
    strides = [3]
  } : memref<1x4x3x1xf32>, memref<2x1x3x7xf32>, memref<2x1x4x3xf32>
  return
}

// Sixteen phases with one tap each share a GEMM: M = c * 16.
// CHECK-LABEL: func.func @many_phases
// CHECK:       miopen.gemm {{.*}} : memref<1x48x4xf32> = memref<1x2x48xf32> * memref<1x2x4xf32>
// CHECK-NEXT:  return
func.func @many_phases(%filter: memref<1x2x3x4x4xf32>, %input: memref<1x1x3x8x8xf32>, %output: memref<1x1x2x2x2xf32>) {
  miopen.conv2d_bwd_data(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    strides = [4, 4]
  } : memref<1x2x3x4x4xf32>, memref<1x1x3x8x8xf32>, memref<1x1x2x2x2xf32>
  return
}
