"""A compiled network as C that needs neither Python nor OpenCL. `miopen-compile` writes it.

The source is the steps' kernels, the native route's runner, tables that describe the network, and `model.c`,
which is the same for every model. `files.py` builds it, and writes the four files.
"""
