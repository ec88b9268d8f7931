"""The matrix schedule: the GPU schedule's kernel, with a wave's matrix instruction in place of its products.

wave tile   The part of a block whose sums one wave keeps in its registers.
fragment    What one lane holds of one of an instruction's three matrices.
word        32 bits of neighbours along K: one f32, two f16 or four i8.
pack        The `kpack` neighbours along K that lie together in local memory, and are moved as one vector.
"""
