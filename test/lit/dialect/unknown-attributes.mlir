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
