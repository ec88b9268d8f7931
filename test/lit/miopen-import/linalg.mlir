// RUN: miopen-opt %s -miopen-import -verify-each-numerically | FileCheck %s

// The sums are added to `outs`, so a bias that arrives there becomes a map after the convolution.
// CHECK-LABEL: func @bias_in_outs
// CHECK: %[[BIAS:.*]] = miopen.tensor_view %arg2 {{.*}} : tensor<3xf32> to tensor<1x3x3xf32>
// CHECK-NEXT: %[[SUMS:.*]] = miopen.tensor_conv %arg0, %arg1 {dilations = [1 : i32], groups = 1 : i32, padding = [0 : i32, 0 : i32], strides = [2 : i32]}
// CHECK-NEXT: miopen.tensor_map (%[[SUMS]], %[[BIAS]])
// CHECK: arith.addf
func.func @bias_in_outs(%x: tensor<1x2x7xf32>, %w: tensor<3x2x3xf32>, %bias: tensor<3xf32>) -> tensor<1x3x3xf32> {
  %empty = tensor.empty() : tensor<1x3x3xf32>
  %start = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%empty : tensor<1x3x3xf32>) dimensions = [0, 2]
  %y = linalg.conv_1d_ncw_fcw {dilations = dense<1> : vector<1xi64>, strides = dense<2> : vector<1xi64>}
      ins(%x, %w : tensor<1x2x7xf32>, tensor<3x2x3xf32>) outs(%start : tensor<1x3x3xf32>) -> tensor<1x3x3xf32>
  return %y : tensor<1x3x3xf32>
}

// The stride and the dilation are read off the index. Adding to zeros needs no map.
// CHECK-LABEL: func @convolution_in_disguise
// CHECK-NEXT: %[[SUMS:.*]] = miopen.tensor_conv %arg0, %arg1 {dilations = [3 : i32], {{.*}} strides = [2 : i32]}
// CHECK-NEXT: return %[[SUMS]]
func.func @convolution_in_disguise(%x: tensor<2x2x8xf32>, %w: tensor<3x2x2xf32>) -> tensor<2x3x3xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x3x3xf32>
  %y = linalg.generic {
      indexing_maps = [
        affine_map<(n, k, p, c, t) -> (n, c, p * 2 + t * 3)>,
        affine_map<(n, k, p, c, t) -> (k, c, t)>,
        affine_map<(n, k, p, c, t) -> (n, k, p)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %w : tensor<2x2x8xf32>, tensor<3x2x2xf32>) outs(%zeros : tensor<2x3x3xf32>) {
  ^bb0(%pixel: f32, %tap: f32, %sum: f32):
    %product = arith.mulf %pixel, %tap : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<2x3x3xf32>
  return %y : tensor<2x3x3xf32>
}

// The second input only gives the window's shape, and the padding keeps its value.
// CHECK-LABEL: func @padded_pooling
// CHECK-NEXT: miopen.tensor_view %arg0 {{.*}} {fill = 0xff800000 : f32} : tensor<1x2x5xf32> to tensor<1x2x7xf32>
// CHECK: %[[MAXIMA:.*]] = miopen.tensor_reduce "max" (%{{.*}}) : (tensor<1x2x3x3xf32>) -> tensor<1x2x3xf32>
// CHECK: return %[[MAXIMA]]
func.func @padded_pooling(%x: tensor<1x2x5xf32>) -> tensor<1x2x3xf32> {
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%n: index, %c: index, %w: index):
    tensor.yield %lowest : f32
  } : tensor<1x2x5xf32> to tensor<1x2x7xf32>
  %window = tensor.empty() : tensor<3xf32>
  %empty = tensor.empty() : tensor<1x2x3xf32>
  %start = linalg.fill ins(%lowest : f32) outs(%empty : tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  %y = linalg.pooling_ncw_max {dilations = dense<1> : vector<1xi64>, strides = dense<2> : vector<1xi64>}
      ins(%padded, %window : tensor<1x2x7xf32>, tensor<3xf32>) outs(%start : tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %y : tensor<1x2x3xf32>
}

// On memrefs the old contents of the output count, so they are loaded too.
// CHECK-LABEL: func @on_memrefs
// CHECK: %[[OLD:.*]] = miopen.tensor_load %arg2
// CHECK: miopen.tensor_matmul
// CHECK: %[[NEW:.*]] = miopen.tensor_map (%{{.*}}, %[[OLD]])
// CHECK: miopen.tensor_store %[[NEW]]{{.*}} %arg2
func.func @on_memrefs(%a: memref<2x3xf32>, %b: memref<3x4xf32>, %c: memref<2x4xf32>) {
  linalg.matmul ins(%a, %b : memref<2x3xf32>, memref<3x4xf32>) outs(%c : memref<2x4xf32>)
  return
}
