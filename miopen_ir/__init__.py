"""A convolution compiler: an xDSL dialect, lowered through coordinate transforms to OpenCL."""

__version__ = "0.1.0"
