"""The passes, one to a file. `pipeline` gives their order."""
