// The bodies of these launches are equal. What they read is not: the views outside them differ.
// RUN: miopen-opt %s --arch cpu --emit=opencl | FileCheck %s
// RUN: miopen-run --arch cpu --verify %s

!V = memref<8xf32>
!S = memref<8xf32, strided<[2]>>

// CHECK-COUNT-6: __kernel
func.func @copies(%x: !V, %s: !S, %a: !V, %b: !V, %c: !V, %d: !V, %e: !V, %f: !V) {
  miopen.copy %x to %a : !V to !V
  miopen.copy %s to %b : !S to !V
  %half = miopen.cast %x through f16 : !V to !V
  miopen.copy %half to %c : !V to !V
  %brain = miopen.cast %x through bf16 : !V to !V
  miopen.copy %brain to %d : !V to !V
  %one = miopen.splat 1 : !V
  miopen.copy %one to %e : !V to !V
  %two = miopen.splat 2 : !V
  miopen.copy %two to %f : !V to !V
  return
}
