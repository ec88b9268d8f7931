// RUN: miopen-opt %s -miopen-affix-params=arch=cpu:avx512vnni -miopen-gemm-to-gridwise | FileCheck %s
// RUN: miopen-opt %s -miopen-affix-params=arch=cpu:avx2 -miopen-gemm-to-gridwise | FileCheck %s --check-prefix=AVX2
// RUN: miopen-opt %s -miopen-affix-params=arch=cpu:avx512vnni -miopen-gemm-to-gridwise | miopen-run - --verify

// Four bytes make a word, and the last word is filled up with zeros. VNNI needs one operand unsigned.
// CHECK-LABEL: func.func @signed_bytes
// CHECK-DAG:   miopen.words %{{.*}} {{.*}}count = 4{{.*}} : memref<1x62x48xi8> to memref<1x16x48xi32>
// CHECK-DAG:   miopen.words %{{.*}} {{.*}}count = 4{{.*}} : memref<1x62x64xi8> to memref<1x16x64xi32>
// CHECK:       miopen.gridwise_gemm {{.*}}flipped{{.*}}vpdpbusd_512

// AVX2's exact instruction takes two values of 16 bits, of either sign.
// AVX2:        miopen.words %{{.*}} {bits = 16{{.*}}count = 2{{.*}} to memref<1x31x48xi32>
// AVX2-NOT:    flipped
// AVX2:        miopen.gridwise_gemm {{.*}}vpmaddwd_256
func.func @signed_bytes(%a: memref<1x62x48xi8>, %b: memref<1x62x64xi8>, %c: memref<1x48x64xi32>) {
  miopen.gemm %c = %a * %b : memref<1x48x64xi32> = memref<1x62x48xi8> * memref<1x62x64xi8>
  return
}
