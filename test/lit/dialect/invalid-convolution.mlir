// RUN: miopen-opt %s -split-input-file -verify-diagnostics

func.func @output_size(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x5xf32>) {
  // expected-error @+1 {{the output's 'wo' is 5, but input 6, padding 0+0, filter 3, dilation 1 and stride 1 give 4}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x5xf32>
  return
}

// -----

func.func @channels(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x2x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{'c' is 3, but 'ci' is 2}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x2x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @layout_names(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{filter_layout must be an order of}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "y"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @layout_rank(%filter: memref<4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{filter_layout names 5 dimensions, but the filter has 4}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @stride(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{stride must be at least 1}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    strides = [0, 1]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @padding(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{'padding' needs 4 values, but has 3}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    padding = [0, 0, 0]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @result_type(%filter: memref<1x4x3x3x3xi8>, %input: memref<2x1x3x5x6xi8>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{cannot multiply i8 by i8 into f32}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xi8>, memref<2x1x3x5x6xi8>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @two_spellings(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{'numCu' is another spelling of 'num_cu', but their values differ}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    num_cu = 64, numCu = 60
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @flip(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{'flip' takes no value}}
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    flip = 0
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}

// -----

func.func @misspelled(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %output: memref<2x1x4x3x4xf32>) {
  // expected-error @+1 {{did you mean 'miopen.conv2d_bwd_data'?}}
  miopen.conv2d_bwd_dta(%filter, %input, %output) {
    filter_layout = ["g", "k", "c", "y", "x"], input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x3x4xf32>
  return
}
