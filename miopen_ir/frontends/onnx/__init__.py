"""Builds tensor IR from ONNX models. It needs the optional `onnx` package.

`graph` reads the file, `support` says before any building what cannot be compiled, and `program` walks the
nodes. Each node is either folded, because its inputs are known, or lowered by its row of `ops.LOWERINGS`.
"""
