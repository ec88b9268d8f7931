"""C with the vector extensions of GCC and Clang. `table.py` has the `Language`, and the rest its longer rows.

The source includes no header, because parsing `immintrin.h` takes longer than compiling most kernels.
"""
