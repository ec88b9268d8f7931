"""Our own convolutions on memrefs go to the tensor level, where the linalg ops beside them can fuse."""

import numpy as np
import pytest
from api_support import plain_conv, plain_gradient
from imported_programs import whole_numbers

import miopen_ir


@pytest.mark.parametrize(("width", "stride", "launches"), [(6, 1, 1), (8, 3, 3)])
def test_backward_data_takes_an_epilogue(width, stride, launches, tmp_path):
    """With a stride of 3 there is a launch for each phase, and no window reaches the last pixel."""
    count = (width + 2 - 3) // stride + 1
    (tmp_path / "gradient.mlir").write_text(f"""
        !w = memref<2x3x2x1x3xf32>
        !x = memref<1x1x{width}x2x2xf32>
        !y = memref<1x2x3x1x{count}xf32>
        func.func @gradient(%w: !w, %x: !x, %y: !y) {{
          %sums = memref.alloc() : !x
          rock.conv_bwd_data(%w, %sums, %y) {{
            filter_layout = ["g", "k", "c", "0", "1"], input_layout = ["ni", "0i", "1i", "gi", "ci"],
            output_layout = ["no", "go", "ko", "0o", "1o"], dilations = [1, 1], strides = [1, {stride}],
            padding = [0, 0, 1, 1], kernelId = 0, usesV4R1 = false}} : !w, !x, !y
          linalg.square ins(%sums : !x) outs(%x : !x)
          return
        }}""")
    w, dy = whole_numbers(6, 2, 1, 3), whole_numbers(1, 6, 1, count)
    model = miopen_ir.load(tmp_path / "gradient.mlir", arch="cpu")
    arrays = (w, np.zeros(4 * width, np.float32), dy)
    _, found, _ = model.run([x.reshape(spec.shape) for x, spec in zip(arrays, model.inputs)])

    def gradient(group):
        rows = slice(3 * group, 3 * group + 3)
        filter = w[rows, :, 0]
        return plain_gradient(lambda x: plain_conv(x, filter, stride, 1), (1, 2, width), dy[:, rows, 0])[0]

    np.testing.assert_array_equal(found[0, 0].transpose(1, 2, 0), [gradient(0) ** 2, gradient(1) ** 2])
    assert int(model.report().splitlines()[-1].split()[0]) <= launches
