"""The Python calls. `miopen_ir` exports those that are public.

A call goes down these modules once:

1. `convolution`, `matmul` and `layer` gather its settings in an `Operation`.
2. `on_host` or `on_device` describes its arrays as `Form`s.
3. `dispatch` finds the `Call` for the operation and the forms. The first time, `call` plans and compiles it.
4. `on_host` or `on_device` binds the arrays to the call's executable, and launches it.
"""
