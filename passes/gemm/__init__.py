"""The passes that work on whole GEMMs, down to the point where each becomes a launch."""
