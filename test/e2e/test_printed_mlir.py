"""Programs as torch-mlir and IREE print them give PyTorch's results, which are stored beside them."""

import numpy as np
import pytest
from conftest import SHARED

import miopen_ir

FILES = sorted((SHARED / "failing" / "mlir").glob("*.mlir"))
QUICK = {("onnx_conv_silu_maxpool", "cpu"), ("tosa_nhwc_depthwise_multiplier", "gpu")}
CASES = [
    pytest.param(
        path, arch, id=f"{path.stem}-{arch}", marks=[] if (path.stem, arch) in QUICK else [pytest.mark.long]
    )
    for path in FILES
    for arch in ("cpu", "gpu")
] or [pytest.param(None, None, marks=pytest.mark.skip(reason="../shared is absent"))]


@pytest.mark.parametrize(("path", "arch"), CASES)
def test_the_file_gives_its_stored_result(device, path, arch):
    arrays = dict(np.load(path.with_suffix(".npz")))
    expected = arrays.pop("result0")
    (result,) = miopen_ir.load(path, device=device, arch=arch).run(arrays)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)
