"""Kernels for `miopen.map` and `miopen.reduction`.

`space.py` finds the loops that the operands' addresses call for, and `values.py` builds what one step of
them computes. `cpu.py` and `gpu.py` share the steps out among work-groups, items and lanes. `vectors.py`
chooses which way a CPU's vectors run.
"""
