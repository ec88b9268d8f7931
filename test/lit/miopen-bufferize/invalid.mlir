// RUN: miopen-opt %s -split-input-file -verify-diagnostics -miopen-bufferize

func.func @epilogue_of_an_argument(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  // expected-error @below {{this map cannot be an epilogue of its first input: it does not come from a convolution}}
  %0 = miopen.tensor_map (%x) {epilogue} : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    miopen.yield %r : f32
  }
  return %0 : tensor<1x2x4xf32>
}

// -----

// expected-error @below {{only tensors with static sizes get buffers}}
func.func @unknown_size(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
