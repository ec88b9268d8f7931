"""The OpenCL route. Its modules take `cl` from here, where PyOpenCL is imported with our settings."""

from miopen_ir.runtime.opencl.environment import driver_environment

with driver_environment():
    import pyopencl as cl

__all__ = ["cl"]
