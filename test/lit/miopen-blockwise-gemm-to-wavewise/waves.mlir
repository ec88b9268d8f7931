// Two waves of 64 items each take 16 columns of C. A and B are read where they lie.
// RUN: miopen-opt %s -miopen-blockwise-gemm-to-wavewise -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t
// RUN: miopen-opt %s -miopen-blockwise-gemm-to-threadwise | FileCheck %s --check-prefix=LANE

!A = memref<1x8x16xf32>
!B = memref<1x8x32xf32>
!C = memref<1x16x32xf32>

// CHECK-LABEL: func.func @two_waves
// CHECK:       %b_wave = miopen.window {{.*}}floordiv 64
// CHECK:       miopen.wavewise_gemm %c_wave = %a_wave * %b_wave {instruction = "mfma_f32_16x16x4f32", pack_words = 2 : i32}
// CHECK-SAME:    memref<1x16x16xf32> = memref<1x8x16xf32> * memref<1x8x16xf32>
// CHECK-NOT:   miopen.blockwise

// One pack of each operand serves two instructions.
// LANE-COUNT-2: miopen.load {{.*}} vector<2xf32>
// LANE-COUNT-2: miopen.multiply_add "mfma_f32_16x16x4f32" {{.*}} : f32, f32, vector<4xf32>
// LANE-NEXT:    miopen.store
func.func @two_waves(%a: !A, %b: !B, %c: !C)
    attributes {buffers = ["a", "b", "c"], problem = "gemm m=16 n=32 k=8 a_layout=gkm"} {
  miopen.launch "k" (%group, %item) {block_size = 128, grid_size = 1,
      params = #miopen.params<matrix, instruction = mfma_f32_16x16x4f32, mPerBlock = 16, nPerBlock = 32,
                              mPerWave = 16, nPerWave = 16, kpack = 2>} {
    miopen.blockwise_gemm %c = %a * %b {instruction = "mfma_f32_16x16x4f32", waves = [1, 2]} : !C = !A * !B
  }
  return
}
