"""How to compile, as opposed to what."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from miopen_ir.model.target import Target

ParamsLookup = Callable[[str, Target], str | None]
"""From a problem's text and the target to a stored `perf_config`, so that no pass opens a database."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each of these beats the IR's attribute of the same name, unless the IR already has its parameters."""

    arch: str | None = None
    num_cu: int | None = None
    perf_config: str | None = None
    workspace_limit: int | None = None  # bytes of scratch; 0 always works
    winograd: bool = True
    constant_filter: bool = False  # the host runs the `prepare` launches once, so they cost nothing
    device: Target | None = None
    lookup: ParamsLookup | None = None
