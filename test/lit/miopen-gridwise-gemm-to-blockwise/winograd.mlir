// RUN: miopen-opt %s --arch cpu -miopen-affix-params -miopen-lowering -miopen-gridwise-gemm-to-blockwise -o %t
// RUN: FileCheck %s < %t
// The matrices survive their text form, and the passes below apply them.
// RUN: miopen-run --verify %t

!Filter = memref<8x4x3x3xf32>
!Input = memref<1x4x7x5xf32>
!Output = memref<1x8x7x5xf32>

// The filter is transformed once, by a launch of its own: 9 taps become 36 points.
// CHECK:      miopen.scratch "packed_a"
// CHECK:      miopen.launch
// CHECK:        miopen.blockwise_copy {{.*}} : tensor<6x3xf32>} : memref<9x4x4xf32> to memref<36x4x4xf32>
// The input's transform is its packing, and the output's is the store.
// CHECK:      miopen.launch
// CHECK:        miopen.blockwise_copy {{.*}} : tensor<6x6xf32>} : memref<36x4x4xf32> to memref<36x4x4xf32>
// CHECK:        miopen.blockwise_gemm {{.*}} : memref<36x4x4xf32> = memref<36x4x4xf32> * memref<36x4x4xf32>
// CHECK:        miopen.blockwise_copy {{.*}} : tensor<4x6xf32>} : memref<36x4x4xf32> to memref<16x4x4xf32>
// CHECK-NOT:  miopen.launch
func.func @three_by_three(%filter: !Filter, %input: !Input, %output: !Output) {
  miopen.conv2d(%filter, %input, %output) {
    filter_layout = ["k", "c", "y", "x"], input_layout = ["ni", "ci", "hi", "wi"],
    output_layout = ["no", "ko", "ho", "wo"], padding = [1, 1, 1, 1],
    perf_config = "winograd:tile=4,a=prepack,lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=4,k_per_block=4"
  } : !Filter, !Input, !Output
  return
}
