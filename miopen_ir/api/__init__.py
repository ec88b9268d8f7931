"""The Python calls. `miopen_ir` exports what is public."""
