"""What the front ends for linalg and TOSA share: known values, loop nests and their views."""
