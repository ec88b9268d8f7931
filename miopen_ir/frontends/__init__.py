"""The front ends. Each turns programs of another kind into tensor IR, and does nothing more."""
