"""The passes that work inside a launch."""
