// With no device, an AMD chip gets the first of upstream's tiles that divides the GEMM, or its padding kernel.
// RUN: miopen-opt %s -miopen-affix-params | FileCheck %s

// CHECK-LABEL: func.func @divides
// CHECK-SAME:  perf_config = "128,128,64,8,4,4"
func.func @divides(%a: memref<1x24x256xf32>, %b: memref<1x24x192xf32>, %c: memref<1x256x192xf32>) {
  miopen.gemm %c = %a * %b {arch = "gfx908"} : memref<1x256x192xf32> = memref<1x24x256xf32> * memref<1x24x192xf32>
  return
}

// CHECK-LABEL: func.func @padded
// CHECK-SAME:  perf_config = "64,64,64,16,4,4"
func.func @padded(%a: memref<1x147x128xf32>, %b: memref<1x147x128xf32>, %c: memref<1x128x128xf32>) {
  miopen.gemm %c = %a * %b : memref<1x128x128xf32> = memref<1x147x128xf32> * memref<1x147x128xf32>
  return
}

// Any other GPU gets a small block for a small C, and a split K to fill its compute units.
// CHECK-LABEL: func.func @deep
// CHECK-SAME:  perf_config = "v2:64,{{16|32}},{{16|32}},
func.func @deep(%a: memref<1x65536x32xf32>, %b: memref<1x65536x32xf32>, %c: memref<1x32x32xf32>) {
  miopen.gemm %c = %a * %b {arch = "gpu"} : memref<1x32x32xf32> = memref<1x65536x32xf32> * memref<1x65536x32xf32>
  return
}
