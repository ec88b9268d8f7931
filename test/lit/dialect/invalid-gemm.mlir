// RUN: miopen-opt %s -split-input-file -verify-diagnostics

func.func @f(%a: memref<1x6x2xf32>, %b: memref<1x5x3xf32>, %c: memref<1x2x3xf32>) {
  // expected-error @+1 {{K is 6 in A, but 5 in B}}
  miopen.gemm %c = %a * %b : memref<1x2x3xf32> = memref<1x6x2xf32> * memref<1x5x3xf32>
  return
}

// -----

func.func @f(%a: memref<1x6x2xf32>, %b: memref<1x6x3xf32>, %c: memref<1x3x2xf32>) {
  // expected-error @+1 {{M is 2 in A, but 3 in C}}
  miopen.gridwise_gemm %c = %a * %b : memref<1x3x2xf32> = memref<1x6x2xf32> * memref<1x6x3xf32>
  return
}

// -----

func.func @f(%a: memref<6x2xf32>, %b: memref<1x6x3xf32>, %c: memref<1x2x3xf32>) {
  // expected-error @+1 {{A must be G x K x M}}
  miopen.gemm %c = %a * %b : memref<1x2x3xf32> = memref<6x2xf32> * memref<1x6x3xf32>
  return
}

// -----

func.func @f(%a: memref<1x6x2xf32>, %b: memref<1x6x3xi8>, %c: memref<1x2x3xf32>) {
  // expected-error @+1 {{cannot multiply f32 by i8 into f32}}
  miopen.gemm %c = %a * %b : memref<1x2x3xf32> = memref<1x6x2xf32> * memref<1x6x3xi8>
  return
}

// -----

func.func @f(%a: memref<1x6x2xf32>, %b: memref<1x6x3xf32>, %c: memref<1x2x3xf32>) {
  // expected-error @+1 {{gpu parameters lack m_per_block}}
  miopen.gemm %c = %a * %b {params = #miopen.params<gpu, blockSize = 64>}
    : memref<1x2x3xf32> = memref<1x6x2xf32> * memref<1x6x3xf32>
  return
}

// -----

func.func @f(%a: memref<2x4xf32>, %b: memref<2xf32>) {
  // expected-error @+1 {{the target's sizes must be [4]}}
  miopen.reduce %a to %b : memref<2x4xf32> to memref<2xf32>
  return
}

// -----

func.func @f() {
  %ones = miopen.splat 1 : memref<4xf32>
  // expected-error @+1 {{casts and splats can only be read}}
  miopen.fill %ones : memref<4xf32>
  return
}
