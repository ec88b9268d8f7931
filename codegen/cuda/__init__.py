"""CUDA C++ for NVRTC or nvcc. `table.py` has the `Language`, and the rest its longer rows.

The source includes no header, so NVRTC compiles it with no toolkit beside it.
"""
