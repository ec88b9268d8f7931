"""The schedules. Each is one way to cut a GEMM into work-groups, and to build the kernel that they run.

Start with `base.py`, which says what a schedule must provide. These words recur in all of them:

    role           Which operand is meant: "a", "b" or "c". The product is
                   C[g, m, n] = A[g, k, m] * B[g, k, n], summed over k.
    free axis      The axis that A or B shares only with C: M for A, and N for B.
    plane          One matrix of the batch, that is, one value of g.
    block          The part of C that one work-group computes, or the part of A or B that it needs for that.
    slab           A stretch of K. A work-group goes through K one slab at a time.
    register tile  The part of a block whose sums one item keeps in registers.
    stage, pack    To copy a block to a buffer, in the order in which the register tiles will read it.
    split K        To give parts of K to different work-groups. A second launch adds up their sums.
    run            A stretch of an axis in which the address moves by a fixed stride, such as a row of pixels.
    digit          One of the coordinates that were merged into an axis. A convolution's K has the digits
                   channel, row of the filter and column of the filter.
"""
