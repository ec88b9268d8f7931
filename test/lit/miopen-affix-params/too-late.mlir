// Launches keep their tiles. Asking for others is reported, and asking for the same ones is not.
// RUN: miopen-opt %s --perf_config direct:lanes=4,vector=n,n=4 -miopen-kernel-pipeline -o %t
// RUN: miopen-opt %t --arch gpu --emit=plan 2>&1 | FileCheck %s --check-prefix=ARCH
// RUN: miopen-opt %t -miopen-affix-params='arch=gpu' 2>&1 | FileCheck %s --check-prefix=ARCH
// RUN: miopen-opt %t --perf_config direct:lanes=4,vector=n,n=8 --emit=plan 2>&1 | FileCheck %s --check-prefix=TILES
// RUN: miopen-opt %t --perf_config direct:n=4,vector=n,lanes=4 --emit=plan 2>&1 | FileCheck %s --check-prefix=SAME
// RUN: miopen-opt %t --arch cpu --emit=plan 2>&1 | FileCheck %s --check-prefix=SAME

// ARCH:     warning: arch has no effect on @f, which is already lowered with 'direct:lanes=4,vector=n,n=4'
// TILES:    warning: perf_config has no effect on @f, which is already lowered
// SAME-NOT: warning
// SAME:     "launches"
func.func @f(%a: memref<1x8x8xf32>, %b: memref<1x8x8xf32>, %c: memref<1x8x8xf32>) {
  miopen.gemm %c = %a * %b : memref<1x8x8xf32> = memref<1x8x8xf32> * memref<1x8x8xf32>
  return
}
