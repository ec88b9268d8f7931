// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-affix-params | FileCheck %s

!M = memref<1x64x64xf16>
// CHECK-LABEL: func.func @features
// CHECK:       #miopen.params<matrix, instruction = mfma_f32_{{.*}}f16
// CHECK:       #miopen.params<matrix, instruction = wmma_f32_16x16x16_f16
// CHECK:       #miopen.params<gpu
// CHECK:       #miopen.params<gpu
func.func @features(%a: !M, %b: !M, %c: !M) {
  miopen.gemm %c = %a * %b {arch = "gfx908", xdlopsV2 = true} : !M = !M * !M
  miopen.gemm %c = %a * %b {arch = "gfx1100", features = "wmma|dot"} : !M = !M * !M
  miopen.gemm %c = %a * %b {arch = "gfx908"} : !M = !M * !M
  // expected-remark @+1 {{no matrix instructions are used, because the target has none}}
  miopen.gemm %c = %a * %b {arch = "gfx906", xdlopsV2 = true} : !M = !M * !M
  return
}

// -----

!M = memref<1x64x64xf16>
// A function's features overrule those of its ops.
// CHECK-LABEL: func.func @unwanted
// CHECK:       #miopen.params<gpu
func.func @unwanted(%a: !M, %b: !M, %c: !M) attributes {features = #rock<GemmFeatures dot>} {
  miopen.gemm %c = %a * %b {arch = "gfx908", features = #rock<GemmFeatures mfma>} : !M = !M * !M
  return
}

// -----

!M = memref<1x64x64xf16>
// CHECK-LABEL: func.func @lists
// CHECK:       #miopen.params<matrix, instruction = mfma_f32_32x32x8f16, mPerBlock = 32, kpackPerBlock = 8, splitK = 4>
// CHECK:       #miopen.params<gpu
func.func @lists(%a: !M, %b: !M, %c: !M) {
  miopen.gemm %c = %a * %b {arch = "gfx90a", perf_config = "v3:32,64,8,32,32,4,4,1,2,1,1"} : !M = !M * !M
  // expected-remark @+1 {{the default tiles are used}}
  miopen.gemm %c = %a * %b {arch = "gfx906", perf_config = "v3:32,64,8,32,32,4,4,1,2,1,1"} : !M = !M * !M
  return
}
