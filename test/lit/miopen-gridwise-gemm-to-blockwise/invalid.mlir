// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-gridwise-gemm-to-blockwise

func.func @too_early(%a: memref<1x2x4xf32>, %b: memref<1x2x8xf32>, %c: memref<1x4x8xf32>) {
  // expected-error @+1 {{-miopen-gridwise-gemm-to-blockwise cannot take miopen.gemm: run -miopen-gemm-to-gridwise first}}
  miopen.gemm %c = %a * %b
    : memref<1x4x8xf32> = memref<1x2x4xf32> * memref<1x2x8xf32>
  return
}

// -----

func.func @empty(%a: memref<1x2x4xf32>, %b: memref<1x2x0xf32>, %c: memref<1x4x0xf32>) {
  // expected-error @+1 {{lowering needs sizes of at least 1}}
  miopen.gridwise_gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>}
    : memref<1x4x0xf32> = memref<1x2x4xf32> * memref<1x2x0xf32>
  return
}
