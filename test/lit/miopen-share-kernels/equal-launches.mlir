// RUN: miopen-opt %s --arch cpu -miopen-gemm-to-gridwise -miopen-gridwise-gemm-to-blockwise -miopen-share-kernels -o %t
// RUN: FileCheck %s < %t
// RUN: miopen-opt %t --emit=opencl | FileCheck %s --check-prefix=SOURCE
// RUN: miopen-run --arch cpu --verify %s

// IR that is flat already shares the same kernels.
// RUN: miopen-opt %s --arch cpu -miopen-kernel-pipeline | miopen-opt --emit=plan -o %t.late
// RUN: miopen-opt %t --emit=plan | diff - %t.late

// SOURCE-COUNT-2: __kernel
// SOURCE-NOT:     __kernel

!M = memref<1x4x4xf32>

// CHECK-LABEL: func.func @first
// CHECK:       miopen.launch "gemm_0" {{.*}} kernel = "gemm_0"
// CHECK:       miopen.relaunch({{.*}}) {kernel = "gemm_0"}
// The third product reads one buffer twice. As two `restrict` pointers, they would be a false promise.
// CHECK:       miopen.launch "gemm_2" {{.*}} kernel = "gemm_2"
func.func @first(%a: !M, %b: !M, %c: !M, %d: !M) {
  %t = miopen.scratch "t" : !M
  miopen.gemm %t = %a * %b : !M = !M * !M
  miopen.gemm %c = %t * %a : !M = !M * !M
  miopen.gemm %d = %c * %c : !M = !M * !M
  return
}

// Another function uses the kernel too, though its arguments come in another order.
// CHECK-LABEL: func.func @second
// CHECK-NOT:   miopen.launch
// CHECK:       miopen.relaunch({{.*}}) {kernel = "gemm_0"}
func.func @second(%c: !M, %b: !M, %a: !M) {
  miopen.gemm %c = %a * %b : !M = !M * !M
  return
}
