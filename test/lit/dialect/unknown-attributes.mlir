// RUN: miopen-opt -split-input-file -verify-diagnostics %s | FileCheck %s

func.func @near_miss(%c: memref<4xf32>) {
  // expected-error @+1 {{has no attribute 'activaton'; did you mean 'activation'?}}
  %0 = miopen.epilogue %c {activaton = "relu"} : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @not_in_the_enum(%c: memref<4xf32>) {
  // expected-error @+1 {{the activation must be relu, }}
  %0 = miopen.epilogue %c {activation = "rleu"} : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @changes_the_result(%m: memref<1x2x2xf32>, %c: memref<1x2x2xf32>) {
  // expected-error @+1 {{does not support 'accumulate', and ignoring it could change the result}}
  miopen.gemm %c = %m * %m {accumulate} : memref<1x2x2xf32> = memref<1x2x2xf32> * memref<1x2x2xf32>
  return
}

// -----

func.func @misspelled_and_misplaced(%m: memref<1x2x2xf32>, %c: memref<1x2x2xf32>) {
  // expected-error @+1 {{supports neither 'activaton' nor 'activation'}}
  miopen.gemm %c = %m * %m {activaton = "relu"} : memref<1x2x2xf32> = memref<1x2x2xf32> * memref<1x2x2xf32>
  return
}

// -----

func.func @misspelled_property(%c: memref<4xf32>) {
  // expected-error @+1 {{did you mean 'perf_config'?}}
  "miopen.fill"(%c) <{perfConfig = "64,32,32,4,2,2"}> : (memref<4xf32>) -> ()
  return
}

// -----

func.func @wrong_type(%c: memref<4xf32>) {
  // expected-error @+1 {{'num_cu' must be an integer, but is "64"}}
  miopen.fill %c {num_cu = "64"} : memref<4xf32>
  return
}

// -----

// expected-error @+1 {{has no attribute 'bufers'; did you mean 'buffers'?}}
func.func @near_miss_on_a_function(%c: memref<4xf32>) attributes {bufers = ["c"]} {
  return
}

// -----

// CHECK-LABEL: func.func @kept
// CHECK-SAME: attributes {my.tag, owner = "me"}
// CHECK: miopen.fill %arg0 {arch = "cpu", my.tag = 1 : i64, note = "first"}
// CHECK: miopen.index [%{{.*}}] {my.tag}
// expected-warning @+1 {{ignores the unknown attribute 'owner'}}
func.func @kept(%c: memref<4xf32>) attributes {my.tag, owner = "me"} {
  // expected-warning @+1 {{'miopen.fill' op ignores the unknown attribute 'note'}}
  "miopen.fill"(%c) <{arch = "cpu"}> {my.tag = 1, note = "first"} : (memref<4xf32>) -> ()
  miopen.launch "kernel" (%group, %item) {block_size = 1, grid_size = 1} {
    %at = miopen.index [%group] {my.tag}
  }
  return
}

// -----

func.func @on_tosa(%x: tensor<4xf32>) {
  // expected-error @+1 {{'tosa.add' op does not support 'activation'}}
  %0 = tosa.add %x, %x {activation = "relu"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @near_miss_on_tosa(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no attribute 'nan_mod'; did you mean 'nan_mode'?}}
  %0 = tosa.maximum %x, %x {nan_mod = "IGNORE"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @near_miss_on_linalg(%a: memref<1x1xf32>, %c: memref<1x1xf32>) {
  // expected-error @+1 {{has no attribute 'stride'; did you mean 'strides'?}}
  linalg.conv_2d {stride = dense<2> : tensor<2xi64>}
    ins(%a, %a : memref<1x1xf32>, memref<1x1xf32>) outs(%c : memref<1x1xf32>)
  return
}

// -----

func.func @on_other_dialects(%x: f32, %a: memref<4xf32>, %b: memref<4xf32>) {
  // expected-warning @+1 {{'arith.addf' op ignores the unknown attribute 'note'}}
  %0 = arith.addf %x, %x {my.tag, note = "first"} : f32
  // expected-error @+1 {{'memref.copy' op does not support 'accumulate'}}
  "memref.copy"(%a, %b) {accumulate} : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// -----

func.func @our_own_prefix(%c: memref<4xf32>) {
  // expected-warning @+1 {{ignores 'miopen.activation', because the attributes that it reads have no prefix}}
  %0 = miopen.epilogue %c {miopen.activation = "relu"} : memref<4xf32> to memref<4xf32>
  // expected-warning @+1 {{ignores 'miopen.activaton'}}
  %1 = miopen.epilogue %c {miopen.activaton = "relu"} : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @a_comment_of_the_wrong_type(%x: f32) {
  // expected-error @+1 {{'miopen.comment' must be a string}}
  %0 = arith.addf %x, %x {miopen.comment = 3} : f32
  return
}

// -----

// expected-error @+1 {{has 'miopen.constnt' on argument #1; did you mean 'miopen.constant'?}}
func.func @near_miss_on_an_argument(%a: memref<4xf32> {miopen.constant}, %b: memref<4xf32> {miopen.constnt}) {
  return
}

// -----

// expected-error @+1 {{'miopen.constant' must be a flag, or the argument's values, but is false}}
func.func @false_would_count_as_constant(%a: memref<4xf32> {miopen.constant = false}) {
  return
}

// -----

// expected-warning @+1 {{ignores the unknown attribute 'readonly' of argument #0}}
func.func @unknown_on_an_argument(%a: memref<4xf32> {my.tag, readonly}) {
  return
}

// -----

// expected-warning @+1 {{ignores 'perf_config', which only records a choice}}
func.func @tiles_on_a_function(%c: memref<4xf32>) attributes {perf_config = "64,32,32,4,2,2"} {
  miopen.fill %c : memref<4xf32>
  return
}

// -----

func.func @phase_of_a_forward_op(%w: memref<1x1x1xf32>, %x: memref<1x1x1xf32>, %y: memref<1x1x1xf32>) {
  // expected-warning @+1 {{only backward data has phases, so this op computes its whole result}}
  miopen.conv1d(%w, %x, %y) {
    filter_layout = ["k", "c", "x"], input_layout = ["ni", "ci", "wi"], output_layout = ["no", "ko", "wo"],
    kernelId = 1
  } : memref<1x1x1xf32>, memref<1x1x1xf32>, memref<1x1x1xf32>
  return
}
