"""Checks results against the NumPy reference. Importing this needs neither xDSL nor a device."""

from miopen_ir.verification.arrays import logical_view, make_arrays
from miopen_ir.verification.compare import Verdict, verify

__all__ = ["Verdict", "logical_view", "make_arrays", "verify"]
