"""The two functions through which a host calls a kernel. The kernel itself computes one work-group.

`run_NAME` takes the launch's arguments, and spreads its work-groups over OpenMP's threads. `part_of_NAME` has
the same signature for every kernel. It runs a range of the work-groups, for a host with threads of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from miopen_ir.codegen.buffer_ops import local_arrays
from miopen_ir.codegen.language import KernelParameter
from miopen_ir.codegen.sizes import spell_formula
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.errors import IRError
from miopen_ir.model.target import CACHE_LINE_BYTES

_ENTRY_POINTS = """
MIOPEN_IR_LINKAGE void run_{name}({declarations}) {{
#ifdef _OPENMP
#pragma omp parallel for schedule(static)
#endif
  for (long group_of_grid = 0; group_of_grid < {groups}; group_of_grid++) {{
    char local[{local_bytes}] __attribute__((aligned(64)));
    group_of_{name}(group_of_grid, local{names});
  }}
}}

MIOPEN_IR_LINKAGE void part_of_{name}(
    const kernel_argument *arguments, char *local, long first, long end) {{
  for (long group = first; group < end; group++)
    group_of_{name}(group, local{unpacked});
}}
"""


def entry_points(launch: LaunchOp, parameters: Sequence[KernelParameter]) -> str:
    groups, items = launch.extents
    if items != 1:
        raise IRError(
            launch,
            f"C runs work-groups of one item, but this kernel was made for a GPU and has {items}; "
            "choose a CPU as the arch",
        )
    fields = ["buffer" if parameter.is_buffer else f"as_{parameter.scalar}" for parameter in parameters]
    sizes = zip(plain_list(launch.sizes), parameters[len(launch.arguments) :])
    return _ENTRY_POINTS.format(
        name=plain(launch.kernel),
        groups=spell_formula(groups, {str(size): f"(long){parameter.name}" for size, parameter in sizes}),
        local_bytes=max(_local_bytes(launch), 1),
        declarations=",".join(f"\n    {parameter.declaration}" for parameter in parameters) or "void",
        names="".join(f", {parameter.name}" for parameter in parameters),
        unpacked="".join(f", arguments[{index}].{field}" for index, field in enumerate(fields)),
    )


def _local_bytes(launch: LaunchOp) -> int:
    """What the launch's `local_array`s take together. Each starts a cache line."""
    return sum(size + -size % CACHE_LINE_BYTES for size in local_arrays(launch))
