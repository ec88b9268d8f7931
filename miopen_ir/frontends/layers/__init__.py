"""Layers that several front ends need, as functions over a `TensorBuilder`.

Images are (batch, channels, *pixels), and axes count from 0. Narrow floats are computed in f32, and each
layer rounds its result once.
"""
