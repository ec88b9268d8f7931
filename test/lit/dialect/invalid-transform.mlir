// RUN: miopen-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{the upper sizes should be [6], but are [7]}}
#view = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [7] -> [4]>

// -----

// expected-error @+1 {{the map disagrees with its transforms, which give affine_map<(d0) -> (d0 - 2)>}}
#view = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{2, 0} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>

// -----

// expected-error @+1 {{the transforms cover the lower dimensions [0], but 2 need covering}}
#view = #miopen.transform_map<affine_map<(d0) -> (d0, 0)> by [<PassThrough ["m"] at [0] -> ["m"] at [0]>] bounds = [4] -> [4, 2]>

// -----

// expected-error @+1 {{the slice does not lie within the sizes [4]}}
#view = #miopen.transform_map<affine_map<(d0) -> (d0 + 2)> by [<Slice{2, 5} ["s"] at [0] -> ["m"] at [0]>] bounds = [3] -> [4]>

// -----

// expected-error @+1 {{unknown transform 'Twist'}}
#view = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Twist ["m"] at [0] -> ["m"] at [0]>] bounds = [4] -> [4]>

// -----

#pad = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>
func.func @f(%x: memref<5xf32>) {
  // expected-error @+1 {{the transform's lower sizes are [4], but its operand's are [5]}}
  %0 = miopen.transform %x by [#pad] : memref<5xf32> to memref<6xf32>
  return
}

// -----

#pad = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>
func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{the transform's upper sizes are [6], but its result's are [8]}}
  %0 = miopen.transform %x by [#pad] : memref<4xf32> to memref<8xf32>
  return
}

// -----

#pad = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>
func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{a view keeps its element type}}
  %0 = miopen.transform %x by [#pad] : memref<4xf32> to memref<6xf16>
  return
}

// -----

#pad = #miopen.transform_map<affine_map<(d0) -> (d0)> by [<Pad{0, 2} ["kPad"] at [0] -> ["k"] at [0]>] bounds = [6] -> [4]>
func.func @f(%x: memref<4xf32>) {
  %0 = miopen.transform(%x) {layout = [{transformation = "PassThrough", upper_layer_dimensions = [0],
    upper_layer_names = ["m"], lower_layer_dimensions = [0], lower_layer_names = ["m"]}]}
    : memref<4xf32> to memref<4xf32>
  // expected-error @+1 {{the transform's lower names are ['k'], but its operand's are ['m']}}
  %1 = miopen.transform %0 by [#pad] : memref<4xf32> to memref<6xf32>
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{PassThrough names the lower dimensions [1], but there are 1}}
  %0 = miopen.transform(%x) {layout = [{transformation = "PassThrough", upper_layer_dimensions = [0],
    upper_layer_names = ["m"], lower_layer_dimensions = [1], lower_layer_names = ["m"]}]}
    : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{upper_layer_layout is ['n'], but the entries of 'layout' give ['m']}}
  %0 = miopen.transform(%x) {layout = [{transformation = "PassThrough", upper_layer_dimensions = [0],
    upper_layer_names = ["m"], lower_layer_dimensions = [0], lower_layer_names = ["m"]}], upper_layer_layout = ["n"]}
    : memref<4xf32> to memref<4xf32>
  return
}
