// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-import

func.func @every_unknown_op_is_named(%x: tensor<2x4xf32>, %table: tensor<256xi8>, %bytes: tensor<4xi8>) -> (tensor<2xi32>, tensor<4xi8>) {
  // expected-error @below {{cannot compile tosa.argmax, tosa.table (line 6)}}
  %0 = tosa.argmax %x {axis = 1 : i32} : (tensor<2x4xf32>) -> tensor<2xi32>
  %1 = tosa.table %bytes, %table : (tensor<4xi8>, tensor<256xi8>) -> tensor<4xi8>
  return %0, %1 : tensor<2xi32>, tensor<4xi8>
}

// -----

func.func @product_of_a_row(%x: tensor<2x4xf32>, %start: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{a reduction must yield the sum, the maximum or the minimum}}
  %0 = linalg.reduce ins(%x : tensor<2x4xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.mulf %term, %so_far : f32
      linalg.yield %next : f32
    }
  return %0 : tensor<2xf32>
}

// -----

func.func @window_leaves_the_image(%x: tensor<4xf32>, %w: tensor<3xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @below {{cannot compile linalg.conv_1d: it reads indices 0 to 4 of a dimension of size 4}}
  %0 = linalg.conv_1d ins(%x, %w : tensor<4xf32>, tensor<3xf32>) outs(%start : tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

// expected-error @below {{an argument is tensor<4xf64>, but kernels have only}}
func.func @doubles(%x: tensor<4xf64>) -> tensor<4xf64> {
  %0 = linalg.exp ins(%x : tensor<4xf64>) outs(%x : tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}
