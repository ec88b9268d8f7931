"""The constants of the GPU cost model. Times are in instructions of one wave.

They are estimates from the kernels' assembly, and were not fitted to a GPU.
docs/gpu.md says how to check them.
"""

# The machine, beyond what a target says.
WAVES_AT_ONCE = 4  # that a compute unit executes; it needs twice as many to hide latency
BANKS = 32  # of local memory, one word each; as many items are served together
SECTOR_BYTES = 32  # the least that global memory delivers
LINE_BYTES = 128  # what it delivers at once

# One access with which an item brings its part of a slab to local memory.
ACCESS = 4
RAGGED_ACCESS = 6  # more if the slab does not divide evenly among the items
CHECKED_ACCESS = 7  # more if a bounds check depends on k
TRANSPOSED_LANE = 1  # more for each lane of a vector along K, which is stored to local memory by itself
LANE_PER_LINE = 0.5  # for each lane and each line of memory that the wave's access is spread over
CARRIED_DIGIT = 8  # for each of an item's rows, and each digit of k that slabs cut across
CHECKED_COLUMN = 4  # for each of an item's columns, which hold registers for their checks

# One slab, besides its multiply-adds and its reads of local memory.
SLAB = 40  # two barriers and the loop
TRAFFIC_PER_FETCHED_VALUE = 4  # Small blocks lean harder on the caches.
UNEVEN_SPLIT_SLOWDOWN = 1.05  # The loop has to check for the end of K.

# The start and the end of a work-group.
WORK_GROUP = 200
STORED_SUM = 2
STORE = 6

# The launch that adds up a split K.
LAUNCH = 2000
REDUCED_PART = 20  # the latency of reading one more part
PARTIAL_SUM = 60  # to write it and read it, at the speed of memory
