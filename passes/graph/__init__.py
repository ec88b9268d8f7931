"""The passes of the tensor level, which rewrite a whole program and then give its tensors buffers."""
