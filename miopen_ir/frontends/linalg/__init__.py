"""The `linalg` dialect, and the `tensor` and `memref` ops around it."""
