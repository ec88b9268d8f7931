!Result = tensor<1x8x8x16xf32>
#same = affine_map<(n, h, w, k) -> (n, h, w, k)>
func.func @block(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x4x16xf32>, %bias: tensor<16xf32>, %skip: !Result) -> !Result {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %row: index, %column: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x8x8x4xf32> to tensor<1x10x10x4xf32>
  %empty = tensor.empty() : !Result
  %start = linalg.broadcast ins(%bias : tensor<16xf32>) outs(%empty : !Result) dimensions = [0, 1, 2]
  %conv = linalg.conv_2d_nhwc_hwcf ins(%padded, %w : tensor<1x10x10x4xf32>, tensor<3x3x4x16xf32>)
      outs(%start : !Result) -> !Result
  %sum = linalg.add ins(%conv, %skip : !Result, !Result) outs(%empty : !Result) -> !Result
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sum : !Result) outs(%empty : !Result) {
  ^bb0(%value: f32, %unused: f32):
    %negated = arith.negf %value : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %exp, %one : f32
    %silu = arith.divf %value, %divisor : f32
    linalg.yield %silu : f32
  } -> !Result
  return %y : !Result
}
