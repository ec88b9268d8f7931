// Parameters that the IR already has stay, unless the command line asks for others.
// RUN: miopen-opt %s -miopen-affix-params | FileCheck %s --check-prefix=KEPT
// RUN: miopen-opt %s -miopen-affix-params='arch=cpu:avx512' | FileCheck %s --check-prefix=CHOSEN

// KEPT:   params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>
// CHOSEN: arch = "cpu:avx512", params = #miopen.params<cpu, lanes = 16,
func.func @f(%a: memref<1x256x256xf32>, %b: memref<1x256x256xf32>, %c: memref<1x256x256xf32>) {
  miopen.gemm %c = %a * %b {params = #miopen.params<cpu, lanes = 4, rows = 2, vectors = 1, mPerBlock = 4, nPerBlock = 8, kPerBlock = 2>}
    : memref<1x256x256xf32> = memref<1x256x256xf32> * memref<1x256x256xf32>
  return
}
