"""Builds tensor IR from ONNX models. It needs the optional `onnx` package.

Start with `program`. It has `graph` read the file, `support` refuse what cannot be compiled, and `importer`
walk the nodes. A node is folded if its inputs are known, and is otherwise lowered by its row of
`ops.LOWERINGS`.
"""
