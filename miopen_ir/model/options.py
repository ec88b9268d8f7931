"""The options that say how to compile a problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from miopen_ir.model.target import SourceLanguage, Target

ParamsLookup = Callable[[str, Target, bool], str | None]
"""Finds a stored `perf_config`, given a problem's text, the target, and whether the filter is constant.

The caller supplies it, so that no pass opens a database.
"""


@dataclass(frozen=True, kw_only=True)
class Options:
    """`arch`, `num_cu` and `perf_config` take precedence over the IR's attributes of the same names."""

    arch: str | None = None
    num_cu: int | None = None
    perf_config: str | None = None
    workspace_limit: int | None = None
    """The most bytes of scratch that a function may use. Every problem compiles with a limit of 0."""
    winograd: bool = True
    constant_filter: bool = False
    """Marks each filter argument as `miopen.constant`, so that packing it ahead counts as free."""
    device: Target | None = None
    """The device that will run the kernels, if it is known. Its limits are checked."""
    lookup: ParamsLookup | None = None
    needs_cpu: bool = False
    """The kernels are for `--emit=c`, so an `arch` in the IR counts only if it names a CPU."""
    readable: bool = True
    """Whether a person may read the source. If not, its variables get plain names and it has no comments."""
    matrix_instructions: bool | None = None
    """Whether to use a GPU's. None leaves it to the IR's `xdlopsV2`, and then uses those of a real GPU."""

    @property
    def language(self) -> SourceLanguage:
        return SourceLanguage.OPENCL if self.device is None else self.device.language
