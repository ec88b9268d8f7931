"""The `.npz` files in which miopen-run takes a program's inputs and leaves its outputs."""

from __future__ import annotations

import io
import warnings
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from tokenize import TokenError

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import TensorSpec
from miopen_ir.support.files import display_name, read_bytes, write_whole
from miopen_ir.verification.reference import Array

MAX_FILE_BYTES = 8 * 2**30
# NumPy and zipfile raise all of these on a damaged file.
_DAMAGE = (ValueError, EOFError, OSError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)
_ZIP_START, _NPY_START = b"PK", np.lib.format.MAGIC_PREFIX


def read_arrays(path: str) -> dict[str, Array]:
    """The arrays by name. The one array of an `.npy` file is `arr_0`, as `np.savez` would have called it."""
    data, name = read_bytes(path, MAX_FILE_BYTES), display_name(path)
    if not data.startswith((_ZIP_START, _NPY_START)):
        raise ArgumentError(f"{name} is not an .npz file; write one with numpy.savez")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        members = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except _DAMAGE as error:
        raise ArgumentError(f"cannot read the arrays in {name}: {error}") from None
    # An archive that was packed by hand may hold other files as well, which NumPy gives as bytes.
    return {key: member for key, member in members.items() if isinstance(member, np.ndarray)}


def inputs_among(
    arrays: Mapping[str, Array],
    required: Sequence[TensorSpec],
    optional: Sequence[TensorSpec],
    outputs: Collection[str],
) -> dict[str, Array]:
    """The arrays that are inputs. Expected outputs may lie beside them. Any other gets a warning."""
    specs = {spec.name: spec for spec in (*required, *optional)}
    unnamed = [f"arr_{index}" for index in range(len(required))]
    if arrays.keys() == set(unnamed) and not arrays.keys() & specs.keys():
        arrays = {spec.name: arrays[key] for spec, key in zip(required, unnamed)}
    if missing := [spec.name for spec in required if spec.name not in arrays]:
        raise ArgumentError(
            f"the input '{missing[0]}' is missing; the file has {', '.join(arrays) or 'none'}"
        )
    if unused := [name for name in arrays if name not in specs and name not in outputs]:
        warnings.warn(f"these arrays are no inputs, and were not used: {', '.join(unused)}", stacklevel=1)
    return {name: _as_declared(array, specs[name]) for name, array in arrays.items() if name in specs}


def _as_declared(array: Array, spec: TensorSpec) -> Array:
    """The format has no names for bfloat16 and the 8-bit floats, so NumPy saves them as plain bytes."""
    is_plain_bytes = array.dtype == np.dtype((np.void, spec.dtype.itemsize))
    return array.view(spec.dtype) if is_plain_bytes and not _is_numpys_own(spec.dtype) else array


def _is_numpys_own(dtype: np.dtype[np.generic]) -> bool:
    return dtype.type.__module__ == "numpy"


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """Writes what `np.savez` would. That function cannot take every name, such as `file`."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            stored = array if _is_numpys_own(array.dtype) else array.view(f"V{array.itemsize}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, stored, allow_pickle=False)
    write_whole(path, content.getvalue())
