"""Plain values that describe a problem, a machine and a compiled program. Nothing here needs xDSL."""
