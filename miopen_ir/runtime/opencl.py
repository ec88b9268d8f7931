"""PyOpenCL, imported with the environment that it needs. The other modules take it from here."""

from miopen_ir.runtime.environment import driver_environment

with driver_environment():
    import pyopencl as cl

__all__ = ["cl"]
