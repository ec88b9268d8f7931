// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-blockwise-gemm-to-wavewise

!M = memref<1x16x16xf32>
func.func @too_many_waves(%a: !M, %b: !M, %c: !M) {
  miopen.launch "k" (%group, %item) {block_size = 64, grid_size = 1,
      params = #miopen.params<matrix, instruction = mfma_f32_16x16x4f32, mPerBlock = 16, nPerBlock = 16, mPerWave = 16, nPerWave = 16>} {
    // expected-error @+1 {{must lay the work-group's 1 waves evenly}}
    miopen.blockwise_gemm %c = %a * %b {instruction = "mfma_f32_16x16x4f32", waves = [1, 2]} : !M = !M * !M
  }
  return
}

// -----

!M = memref<1x16x16xf32>
func.func @no_params(%a: !M, %b: !M, %c: !M) {
  miopen.launch "k" (%group, %item) {block_size = 64, grid_size = 1} {
    // expected-error @+1 {{needs a launch with matrix 'params'}}
    miopen.blockwise_gemm %c = %a * %b {instruction = "mfma_f32_16x16x4f32", waves = [1, 1]} : !M = !M * !M
  }
  return
}

// -----

!M = memref<1x16x16xf32>
func.func @half_a_wave(%a: !M, %b: !M, %c: !M) {
  miopen.launch "k" (%group, %item) {block_size = 32, grid_size = 1} {
    // expected-error @+1 {{a multiple of 64}}
    miopen.wavewise_gemm %c = %a * %b {instruction = "mfma_f32_16x16x4f32", pack_words = 1} : !M = !M * !M
  }
  return
}

// -----

!M = memref<1x16x16xf32>
func.func @half_a_tile(%a: !M, %b: !M, %c: !M) {
  miopen.launch "k" (%group, %item) {block_size = 64, grid_size = 1} {
    // expected-error @+1 {{whole 32 x 32 tiles}}
    miopen.wavewise_gemm %c = %a * %b {instruction = "mfma_f32_32x32x2f32", pack_words = 1} : !M = !M * !M
  }
  return
}
