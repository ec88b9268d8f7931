// Every spelling that upstream has had gives the same ops in memory.
// RUN: miopen-opt %s -verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @four_dimensions_2020
// CHECK-NEXT:  miopen.conv2d(%arg0, %arg1, %arg2) {filter_layout = ["k", "c", "y", "x"], {{.*}} num_cu = 64 : i64, {{.*}} padding = [1, 1]}
func @four_dimensions_2020(%filter: memref<4x3x3x3xf32>, %input: memref<2x3x5x6xf32>, %output: memref<2x4x5x6xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["k", "c", "y", "x"], input_layout = ["ni", "ci", "hi", "wi"],
    output_layout = ["no", "ko", "ho", "wo"],
    num_cu = 64, padding = [1, 1]
  } : memref<4x3x3x3xf32>, memref<2x3x5x6xf32>, memref<2x4x5x6xf32>
  return
}

// CHECK-LABEL: func.func @features_2022
// CHECK-NEXT:  miopen.conv2d_bwd_data(%arg0, %arg1, %arg2) {filter_layout = {{.*}} num_cu = 60 : i32,
func.func @features_2022(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  miopen.conv2d_bwd_data(%filter, %input, %output) features = none {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    numCu = 60 : i32
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// CHECK-LABEL: func.func @rock_2023
// CHECK-NEXT:  miopen.conv2d_bwd_weight({{.*}} num_cu = 120 : i32, {{.*}} xdlopsV2 = true}
func.func @rock_2023(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  rock.conv2d_bwd_weight(%filter, %input, %output) features = mfma|dot|atomic_add {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    arch = "amdgcn-amd-amdhsa:gfx908", numCU = 120 : i32, strides = [1 : index, 1 : index]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// CHECK-LABEL: func.func @numbered_axes
// CHECK-NEXT:  miopen.conv2d(%arg0, %arg1, %arg2) {filter_layout = ["g", "k", "c", "x", "y"],
// CHECK-SAME:  input_layout = ["ni", "gi", "ci", "hi", "wi"], output_layout = ["no", "go", "ko", "ho", "wo"]}
func.func @numbered_axes(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  rock.conv(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "1", "0"], input_layout = ["ni", "gi", "ci", "0i", "1i"],
    output_layout = ["no", "go", "ko", "0o", "1o"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// CHECK-LABEL: func.func @rank_from_the_layout
// CHECK-NEXT:  miopen.conv3d(%arg0, %arg1, %arg2) {filter_layout = ["g", "k", "c", "z", "y", "x"],
func.func @rank_from_the_layout(%filter: memref<1x4x3x2x3x3xf32>, %input: memref<2x1x3x2x5x6xf32>, %output: memref<2x1x4x1x3x4xf32>) {
  rock.conv(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "0", "1", "2"], input_layout = ["ni", "gi", "ci", "0i", "1i", "2i"],
    output_layout = ["no", "go", "ko", "0o", "1o", "2o"]
  } : memref<1x4x3x2x3x3xf32>, memref<2x1x3x2x5x6xf32>, memref<2x1x4x1x3x4xf32>
  return
}

// CHECK-LABEL: func.func @dynamic
// CHECK-NEXT:  : memref<1x4x3x3x3xf32>, memref<?x1x3x?x?xf32>, memref<?x1x4x?x?xf32>
func.func @dynamic(%filter: memref<1x4x3x3x3xf32>, %input: memref<?x1x3x?x?xf32>, %output: memref<?x1x4x?x?xf32>) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<?x1x3x?x?xf32>, memref<?x1x4x?x?xf32>
  return
}
