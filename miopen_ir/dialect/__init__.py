"""The `miopen` dialect, one file for each level. `miopen_ir.dialect.registry` gathers it."""
