"""The schedules, each of which turns a GEMM into a kernel in its own way. `base.py` says what one is."""
