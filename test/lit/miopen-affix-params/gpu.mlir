// With no device, an AMD chip gets the first of upstream's tiles that divides the GEMM, or its padding kernel.
// RUN: miopen-opt %s -miopen-affix-params -verify-diagnostics | FileCheck %s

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

// Upstream's tile would make 9 work-groups for 120 units. It stays, and K is split.
// CHECK-LABEL: func.func @few_blocks
// CHECK-SAME:  perf_config = "v2:256,128,128,16,4,4,{{[0-9][0-9]}}"
func.func @few_blocks(%a: memref<1x50176x128xf32>, %b: memref<1x50176x1152xf32>, %c: memref<1x128x1152xf32>) {
  miopen.gemm %c = %a * %b {arch = "gfx908"} : memref<1x128x1152xf32> = memref<1x50176x128xf32> * memref<1x50176x1152xf32>
  return
}

// Here K is too short to split, so only smaller tiles would fill the chip.
// CHECK-LABEL: func.func @shallow
// CHECK-SAME:  perf_config = "256,128,128,16,4,4"
func.func @shallow(%a: memref<1x64x512xf32>, %b: memref<1x64x512xf32>, %c: memref<1x512x512xf32>) {
  // expected-remark @+1 {{launches 16 work-groups on 120 compute units; the perf_config}}
  miopen.gemm %c = %a * %b {arch = "gfx908"} : memref<1x512x512xf32> = memref<1x64x512xf32> * memref<1x64x512xf32>
  return
}

// Any other GPU gets a small block for a small C, and a split K to fill its compute units.
// CHECK-LABEL: func.func @deep
// CHECK-SAME:  perf_config = "v2:64,{{16|32}},{{16|32}},
func.func @deep(%a: memref<1x65536x32xf32>, %b: memref<1x65536x32xf32>, %c: memref<1x32x32xf32>) {
  miopen.gemm %c = %a * %b {arch = "gpu"} : memref<1x32x32xf32> = memref<1x65536x32xf32> * memref<1x65536x32xf32>
  return
}
