"""The half of the GPU check that runs on the GPU's machine. It is copied into each bundle.

It needs NumPy, PyTorch, and CuPy or PyOpenCL, and must import nothing from `miopen_ir`.
"""
