"""The constants of the GPU cost model. Times are in instructions of one wave.

They are estimates from the kernels' assembly, and were not fitted to a GPU.
docs/cost-models.md says how to check them.
"""

# The machine, beyond what a target says.
WAVES_AT_ONCE = 4  # that a compute unit executes
WAVES_TO_HIDE_LATENCY = 2 * WAVES_AT_ONCE  # that it needs, so that some can run while others wait
BANKS = 32  # of local memory, one word each; as many items are served together
SECTOR_BYTES = 32  # the least that global memory delivers
LINE_BYTES = 128  # what it delivers at once

# One access with which an item brings its part of a slab to local memory.
ACCESS_INSTRUCTIONS = 4
RAGGED_ACCESS_INSTRUCTIONS = 6  # more if the slab does not divide evenly among the items
CHECKED_ACCESS_INSTRUCTIONS = 7  # more if a bounds check depends on k
TRANSPOSED_LANE_INSTRUCTIONS = 1  # more for each lane of a vector along K, which is stored separately
INSTRUCTIONS_PER_LANE_AND_LINE = 0.5  # The wave's access may be spread over several lines of memory.
CARRIED_DIGIT_INSTRUCTIONS = 8  # for each of an item's rows, and each digit of k that slabs cut across
CHECKED_COLUMN_INSTRUCTIONS = 4  # for each of an item's columns, which hold registers for their checks

# One slab, besides its multiply-adds and its reads of local memory.
SLAB_INSTRUCTIONS = 40  # two barriers and the loop
INSTRUCTIONS_PER_FETCHED_VALUE = 4  # Small blocks lean harder on the caches.
UNEVEN_SPLIT_SLOWDOWN = 1.05  # The loop has to check for the end of K.

# The start and the end of a work-group.
WORK_GROUP_INSTRUCTIONS = 200
STORED_SUM_INSTRUCTIONS = 2  # for each sum
STORE_INSTRUCTIONS = 6  # for each vector of sums

# The launch that adds up a split K.
LAUNCH_INSTRUCTIONS = 2000
REDUCED_PART_INSTRUCTIONS = 20  # the latency of reading one more part
PARTIAL_SUM_INSTRUCTIONS = 60  # to write it and read it, at the speed of memory
