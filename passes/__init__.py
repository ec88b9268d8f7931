"""The passes, one to a file. `order` lists them, and `pipeline` runs them."""
