// The dictionary forms of 2021 and rock's compact form read as the same IR, which prints either way.
// RUN: miopen-opt %s | FileCheck %s
// RUN: miopen-opt %s --syntax=2021 | FileCheck %s --check-prefix=OLD

// CHECK: #[[$EMBED:.*]] = #miopen.transform_map<affine_map<(d0, d1) -> (d0 * 2 + d1)> by [#miopen.transform<Embed{2, 1} ["y", "ho"] at [0, 1] -> ["hi"] at [0]>] bounds = [2, 3] -> [5]>
// CHECK: #[[$MERGE:.*]] = #miopen.transform_map<{{.*}}<Merge{2, 3} ["k"] at [0] -> ["y", "ho"] at [0, 1]>
// CHECK: #[[$SPLIT:.*]] = #miopen.transform_map<{{.*}}<Unmerge{3, 2} ["a", "b"] at [0, 1] -> ["k"] at [0]>

// CHECK-LABEL: func.func @dictionaries
// CHECK-NEXT:  %0 = miopen.transform %arg0 by [#[[$EMBED]]] : memref<5xf32> to memref<2x3xf32>
// CHECK-NEXT:  %1 = miopen.transform %0 by [#[[$MERGE]]] : memref<2x3xf32> to memref<6xf32>
// CHECK-NEXT:  %2 = miopen.transform %1 by [#[[$SPLIT]]] : memref<6xf32> to memref<3x2xf32>
// OLD-LABEL: func @dictionaries
// OLD-NEXT:  %0 = miopen.transform(%arg0) {layout = [{lower_layer_dimensions = [0 : i32], lower_layer_names = ["hi"], parameters = [2 : i32, 1 : i32], transformation = "Embed", upper_layer_dimensions = [0 : i32, 1 : i32], upper_layer_names = ["y", "ho"]}], lower_layer_layout = ["hi"], upper_layer_layout = ["y", "ho"]} : memref<5xf32> to memref<2x3xf32>
// OLD-NEXT:  transformation = "Merge"
// OLD-NEXT:  dimension_lengths = [3 : i32, 2 : i32], {{.*}} transformation = "UnMerge"
func @dictionaries(%x: memref<5xf32>) {
  // The keys of early 2021, and its Embed with a trailing constant.
  %0 = miopen.transform(%x) {source_layout = ["hi"], output_layout = ["y", "ho"], layout = [
    {transformation = "Embed", parameters = [2, 1, 0], dimensions = [0, 1], names = ["y", "ho"],
     source_dimensions = [0], source_names = ["hi"]}]} : memref<5xf32> to memref<2x3xf32>
  %1 = miopen.transform(%0) {intermediate_layout = ["y", "ho"], gridwise_gemm_argument_position = 1, layout = [
    {transformation = "Unfold", dimensions = [0], names = ["k"],
     source_dimensions = [0, 1], source_names = ["y", "ho"]}]} : memref<2x3xf32> to memref<6xf32>
  %2 = miopen.transform(%1) {layout = [
    {transformation = "UnMerge", dimension_lengths = [3, 2], upper_layer_dimensions = [0, 1],
     upper_layer_names = ["a", "b"], lower_layer_dimensions = [0], lower_layer_names = ["k"]}]}
    : memref<6xf32> to memref<3x2xf32>
  return
}

#map = affine_map<(d0, d1) -> (d1 + 2 * d0)>
#embed = #rock.transform_map<#map by [<Embed{2, 1} ["y", "ho"] at [0, 1] -> ["hi"] at [0]>] bounds = [2, 3] -> [5]>

// Equal maps share an alias.
// CHECK-LABEL: func.func @rock
// CHECK-NEXT:  %0 = miopen.transform %arg0 by [#[[$EMBED]]]
func.func @rock(%x: memref<5xf32>) {
  %0 = rock.transform %x by #embed : memref<5xf32> to memref<2x3xf32>
  return
}

// CHECK-LABEL: func.func @gemm
// CHECK-NEXT:  miopen.gridwise_gemm %arg2 = %arg0 * %arg1 {params = #miopen.params<gpu, blockSize = 16, mPerBlock = 8, nPerBlock = 16, kPerBlock = 4, mPerThread = 2, nPerThread = 4>}
// OLD-LABEL: func @gemm
// OLD-NEXT:  miopen.gridwise_gemm(%arg0, %arg1, %arg2) {block_size = 16 : i32, k_per_block = 4 : i32, m_per_block = 8 : i32,
func @gemm(%a: memref<1x4x8xf32>, %b: memref<1x4x16xf32>, %c: memref<1x8x16xf32>) {
  miopen.gridwise_gemm(%a, %b, %c) {block_size = 16, m_per_block = 8, n_per_block = 16, k_per_block = 4,
    m_per_thread = 2, n_per_thread = 4} : memref<1x4x8xf32>, memref<1x4x16xf32>, memref<1x8x16xf32>
  return
}
