"""OpenCL C 1.2, with no extension. `table.py` has the `Language`, and the other files its longer rows."""
