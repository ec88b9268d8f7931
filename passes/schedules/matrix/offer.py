"""Which matrix instructions the schedules may use, given what the user asked for and what the machine has."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Operation

from miopen_ir.dialect.annotations import XDLOPS
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import enclosing_function
from miopen_ir.instructions import Scope, instructions_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.model.target import MachineKind, Target, known_chip
from miopen_ir.passes.schedules.base import Algorithm, Forms, MatrixOffer, Schedule
from miopen_ir.passes.schedules.matrix.operands import describe_types, usable
from miopen_ir.passes.schedules.matrix.params import MatrixParams


def with_request_in_ir(options: Options, op: Operation) -> Options:
    """The options, with the IR's `xdlopsV2` if they leave that open. A function's overrules its ops'."""
    of_function = XDLOPS.of(enclosing_function(op))
    asked = plain(XDLOPS.around(op) if of_function is None else of_function)
    if options.matrix_instructions is not None or asked is None:
        return options
    return replace(options, matrix_instructions=bool(asked))


def matrix_offer(target: Target, options: Options) -> MatrixOffer:
    """Unless they are asked for, only a real GPU uses its instructions, as only there have they had a trial.

    If they are, `arch` says whose. A device that lacks those runs their twins.
    """
    wanted, rows = options.matrix_instructions, instructions_of(target, Scope.WAVE)
    if wanted is False or (wanted is None and options.device is None) or target.kind is not MachineKind.GPU:
        return MatrixOffer()
    if wanted and options.arch and (chip := known_chip(options.arch)):
        rows = instructions_of(chip, Scope.WAVE) or rows
    if wanted is None and target.flushes_halves:
        rows = [row for row in rows if row.a.dtype is not DType.F16]
    passed = tuple(row for row in rows if row.name not in target.failed_instructions)
    return MatrixOffer(passed, is_asked_for=bool(wanted))


def heeds_request(tuned: Schedule, target: Target, options: Options) -> bool:
    """Whether a tuning record agrees with what was asked for, and with the device's trial."""
    if isinstance(tuned, MatrixParams):
        return (
            options.matrix_instructions is not False and tuned.instruction not in target.failed_instructions
        )
    offer = matrix_offer(target, options)
    return not (offer.is_asked_for and offer.instructions)


def why_unused(forms: Forms, target: Target, options: Options) -> str:
    """The reason that an op gets no matrix instructions although they were asked for."""
    offered = matrix_offer(target, options).instructions
    if not offered:
        return "the target has none; `arch` can name a chip that has, such as gfx90a, gfx1100 or sm_80"
    if Algorithm.IMPLICIT_GEMM not in forms:
        return "the op is already lowered with Winograd's algorithm"
    factors = [forms[Algorithm.IMPLICIT_GEMM].operands[role].view for role in "ab"]
    if not usable(offered, factors):
        return f"the target has none that multiplies {describe_types(factors)} exactly"
    return "none of their tiles fits the device"
