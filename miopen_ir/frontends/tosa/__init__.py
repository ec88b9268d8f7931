"""The `tosa` dialect. Older versions gave as attributes what is now an operand, and both forms are read."""
