"""Seeded bytes that favour the extreme values, and quantized convolutions in plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def random_bytes(generator, shape, dtype):
    """Half of the values are the type's least or greatest, where an instruction that saturates goes wrong."""
    limits = np.iinfo(dtype)
    anywhere = generator.integers(limits.min, limits.max, shape, endpoint=True)
    extreme = generator.choice([limits.min, limits.max], shape)
    return np.where(generator.random(shape) < 0.5, extreme, anywhere).astype(dtype)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def exact_conv(x, w, x_zero_point=0, w_zero_point=0, stride=1, padding=0, groups=1):
    """The sums of a 2-D convolution, in float64."""
    x = np.pad(x.astype(np.float64) - x_zero_point, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    w = w.astype(np.float64) - np.reshape(w_zero_point, (-1, 1, 1, 1))
    patches = sliding_window_view(x, w.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
    patches = patches.reshape(len(x), groups, -1, *patches.shape[2:])
    sums = np.einsum("ngchwyx,gkcyx->ngkhw", patches, w.reshape(groups, -1, *w.shape[1:]), optimize=True)
    return sums.reshape(len(x), -1, *sums.shape[3:])


def requantized(sums, multiplier, zero_point, dtype):
    limits = np.iinfo(dtype)
    steps = np.rint(sums.astype(np.float32) * np.asarray(multiplier, np.float32))
    return np.clip(steps + zero_point, limits.min, limits.max).astype(dtype)
