"""Runs the passes that `order.py` lists, starting from whatever level the IR has reached."""

from __future__ import annotations

from dataclasses import fields
from importlib import import_module
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_within
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.limits import check_launches
from miopen_ir.passes.base import PipelinePass
from miopen_ir.passes.order import PASS_FILES, pass_name
from miopen_ir.passes.schedules.choice import warn_if_too_late
from miopen_ir.support.garbage import without_garbage_collection


def _pass_in(file: str) -> type[PipelinePass]:
    module = import_module("miopen_ir.passes." + file.removesuffix(".py").replace("/", "."))
    name = pass_name(file)
    for item in vars(module).values():
        if isinstance(item, type) and issubclass(item, PipelinePass) and getattr(item, "name", None) == name:
            return item
    raise ImportError(f"passes/{file} must define a PipelinePass whose name is '{name}'")


PIPELINE = tuple(map(_pass_in, PASS_FILES))


def remaining_passes(module: ModuleOp, options: Options = Options()) -> list[PipelinePass]:
    """The passes that take `module` from its level to where it can be emitted."""
    level = level_within(module)
    if level > Level.GRIDWISE:  # the tiles are built into the kernels by now
        for function in functions_of(module):
            warn_if_too_late(function, options)
    wanted = [kind for kind in PIPELINE if options.readable or not kind.only_for_readable_source]
    return [_create(kind, options) for kind in wanted if kind.has_work_at(level)]


def passes_to_flat(module: ModuleOp, options: Options = Options()) -> list[PipelinePass]:
    """The passes that take `module` from its level to the flat one, and no further."""
    return [step for step in remaining_passes(module, options) if not step.only_for_emitting]


def _create(kind: type[PipelinePass], options: Options) -> PipelinePass:
    takes_options = any(field.name == "options" for field in fields(kind))
    settings: dict[str, Any] = {"options": options} if takes_options else {}
    return kind(**settings)


def lower(module: ModuleOp, options: Options = Options()) -> None:
    """Runs all the passes that remain, in place. Then `module` can be emitted."""
    _run(remaining_passes(module, options), module, options)


def lower_to_flat(module: ModuleOp, options: Options = Options()) -> None:
    """Takes `module` to the flat level, in place, for a caller who wants the IR itself."""
    _run(passes_to_flat(module, options), module, options)


def _run(passes: list[PipelinePass], module: ModuleOp, options: Options) -> None:
    with without_garbage_collection():
        for step in passes:
            if not step.only_for_readers:  # Nobody sees the IR between these passes.
                step.apply(Context(), module)
    if options.device is not None:
        check_launches(module, options.device)
