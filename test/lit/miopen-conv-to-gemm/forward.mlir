// Height and width differ in every number, so that a mix-up shows.
// RUN: miopen-opt %s -miopen-conv-to-gemm -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t

// CHECK: #[[$FILTER:.*]] = {{.*}}<Merge{3, 2, 3} ["gemmK"] at [1] -> ["c", "y", "x"] at [2, 3, 4]>
// CHECK: #[[$PAD:.*]] = {{.*}}<Pad{1, 0, 0, 1} ["hipad", "wipad"] at [3, 4] -> ["hi", "wi"] at [3, 4]>
// CHECK: #[[$EMBED:.*]] = {{.*}}<Embed{3, 2} ["y", "ho"] at [3, 4] -> ["hipad"] at [3]>, {{.*}}<Embed{1, 1} ["x", "wo"]
// CHECK: #[[$INPUT:.*]] = {{.*}}["gemmK"] at [1] -> ["ci", "y", "x"] {{.*}}["gemmN"] at [2] -> ["ni", "ho", "wo"]
// CHECK: #[[$OUTPUT:.*]] = {{.*}}["gemmM"] at [1] -> ["ko"] {{.*}}["gemmN"] at [2] -> ["no", "ho", "wo"]
//
// CHECK-LABEL: func.func @grouped
// CHECK-NEXT:  %0 = miopen.transform %arg0 by [#[[$FILTER]]]
// CHECK-NEXT:  %1 = miopen.transform %arg1 by [#[[$PAD]]]
// CHECK-NEXT:  %2 = miopen.transform %1 by [#[[$EMBED]]]
// CHECK-NEXT:  %3 = miopen.transform %2 by [#[[$INPUT]]]
// CHECK-NEXT:  %4 = miopen.transform %arg2 by [#[[$OUTPUT]]]
// CHECK-NEXT:  miopen.gemm %4 = %0 * %3 : memref<2x4x30xf32> = memref<2x18x4xf32> * memref<2x18x30xf32>
// CHECK-NEXT:  return
func.func @grouped(%filter: memref<2x4x3x2x3xf32>, %input: memref<2x2x3x7x6xf32>, %output: memref<2x2x4x3x5xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    strides = [2, 1], dilations = [3, 1], padding = [1, 0, 0, 1]
  } : memref<2x4x3x2x3xf32>, memref<2x2x3x7x6xf32>, memref<2x2x4x3x5xf32>
  return
}
