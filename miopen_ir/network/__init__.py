"""From a user's file to a compiled network: reading it, cutting it into steps, and compiling those."""
