"""The search for a problem's best parameters, and the database that keeps them.

`session` runs a list of jobs, here or through `cluster`. For each job, `search` decides which candidate to
try next, and has a `bench` in a `worker` process judge it. The `journal` writes the findings to the
`database`, where `lookup` later finds them for the loader.

A *candidate* is one `perf_config`. The *default* is the one that the compiler picks unaided. The *leader* is
the best so far: the default, until a candidate beats it.
"""
