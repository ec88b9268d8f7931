"""Builds tensor IR from the graphs of ATen ops that `torch.compile` traces. Importing it needs PyTorch."""
